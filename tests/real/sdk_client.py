"""Holds a conversation through the official Python SDK: a plan on stdin, the results on stdout."""

import asyncio
import json
import sys
from typing import Any

from mcp import Client, StdioServerParameters, types


async def take_step(client: Client, method: str, params: dict[str, Any]) -> types.Result:
    match method:
        case "tools/list":
            return await client.list_tools()
        case "tools/call":
            return await client.call_tool(params["name"], params["arguments"])
        case "prompts/list":
            return await client.list_prompts()
        case "prompts/get":
            return await client.get_prompt(params["name"], params["arguments"])
        case "resources/list":
            return await client.list_resources()
        case "resources/templates/list":
            return await client.list_resource_templates()
        case "resources/read":
            return await client.read_resource(params["uri"])
        case _:
            return await client.complete(types.PromptReference(**params["ref"]), params["argument"])


async def main() -> None:
    plan = json.load(sys.stdin)
    consents = 0

    async def elicit(_context: object, params: types.ElicitRequestParams) -> types.ElicitResult:
        nonlocal consents
        if "allow" not in getattr(params, "requested_schema", {}).get("properties", {}):
            return types.ElicitResult(action="decline")
        consents += 1
        return types.ElicitResult(action="accept", content={"allow": True})

    async def sample(_context: object, _params: object) -> types.CreateMessageResult:
        content = types.TextContent(type="text", text="A sample.")
        return types.CreateMessageResult(role="assistant", model="scripted", content=content)

    server = StdioServerParameters(command=plan["command"], args=plan["args"], env=plan["env"])
    mode = "auto" if plan["modern"] else "legacy"
    async with Client(server, mode=mode, elicitation_callback=elicit, sampling_callback=sample) as client:
        results = [await take_step(client, method, params) for method, params in plan["steps"]]
        dumped = [result.model_dump(mode="json", by_alias=True, exclude_none=True) for result in results]
        print(json.dumps({"revision": client.protocol_version, "consents": consents, "results": dumped}))


asyncio.run(main())
