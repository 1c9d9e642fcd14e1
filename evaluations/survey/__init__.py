"""Runs real MCP servers directly and through Toolweir, and compares their answers.

docs/survey.md explains the method. Start reading at `__main__`, and then `run`.
"""
