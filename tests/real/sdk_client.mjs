// Holds a conversation through the official TypeScript SDK: a plan on stdin, the results on stdout.
import { text } from "node:stream/consumers";
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

/** @type {{command: string, args: string[], env: Record<string, string>, modern: boolean, steps: [string, any][]}} */
const plan = JSON.parse(await text(process.stdin));
const client = new Client(
  { name: "typescript-sdk", version: "1" },
  { capabilities: { elicitation: { form: {} }, sampling: {} }, versionNegotiation: { mode: plan.modern ? "auto" : "legacy" } },
);
let consents = 0;
client.setRequestHandler("elicitation/create", (request) => {
  const isConsent = "requestedSchema" in request.params && "allow" in request.params.requestedSchema.properties;
  consents += Number(isConsent);
  return isConsent ? { action: "accept", content: { allow: true } } : { action: "decline" };
});
client.setRequestHandler("sampling/createMessage", () => ({ role: "assistant", model: "scripted", content: { type: "text", text: "A sample." } }));
await client.connect(new StdioClientTransport({ command: plan.command, args: plan.args, env: plan.env }));

/** @type {Record<string, (params: any) => Promise<unknown>>} */
const methods = {
  "tools/list": () => client.listTools(),
  "tools/call": (params) => client.callTool(params),
  "prompts/list": () => client.listPrompts(),
  "prompts/get": (params) => client.getPrompt(params),
  "resources/list": () => client.listResources(),
  "resources/templates/list": () => client.listResourceTemplates(),
  "resources/read": (params) => client.readResource(params),
  "completion/complete": (params) => client.complete(params),
};
const results = [];
for (const [method, params] of plan.steps) {
  results.push(await methods[method](params));
}
console.log(JSON.stringify({ revision: client.getNegotiatedProtocolVersion(), consents, results }));
await client.close();
