"""A client on the official Python SDK 2.x. Usage: client_mcp2.py URL KEY [--no-elicitation]"""

import sys

import anyio
from commands import Command, Progress, commands, has_elicitation, report, user
from mcp import Client, MCPError, types
from mcp.client.oauth import BearerAuth
from pydantic import FileUrl


async def main(url: str, key: str) -> None:
    async with Client(
        url,
        auth=BearerAuth(key),
        elicitation_callback=elicit if has_elicitation else None,
        sampling_callback=sample,
        list_roots_callback=list_roots,
    ) as client:
        report(revision=client.protocol_version)
        async for command in commands():
            await obey(client, command)


async def obey(client: Client, command: Command) -> None:
    progress = Progress(command)
    with progress.scope:
        try:
            result = await send(client, command, progress)
            report(result=result, progress=progress.seen, forms=user.forms)
        except MCPError as failure:
            report(error=failure.error)
    if progress.scope.cancelled_caught:
        report(cancelled=True)


async def send(client: Client, command: Command, progress: Progress) -> types.Result:
    match command.method:
        case "tools/list":
            return await client.list_tools()
        case "tools/call":
            return await client.call_tool(**command.params, progress_callback=progress)
        case "resources/list":
            return await client.list_resources()
        case "resources/templates/list":
            return await client.list_resource_templates()
        case "resources/read":
            return await client.read_resource(**command.params)
        case "prompts/list":
            return await client.list_prompts()
        case "prompts/get":
            return await client.get_prompt(**command.params)
    raise ValueError(f"no such command: {command.method}")


async def elicit(context: object, params: types.ElicitRequestParams) -> types.ElicitResult:
    return types.ElicitResult(**user.answer(params.message))


async def sample(
    context: object, params: types.CreateMessageRequestParams
) -> types.CreateMessageResult:
    text = types.TextContent(text=f"model heard {params.system_prompt}")
    return types.CreateMessageResult(role="assistant", model="echo", content=text)


async def list_roots(context: object) -> types.ListRootsResult:
    return types.ListRootsResult(roots=[types.Root(uri=FileUrl("file:///project"))])


anyio.run(main, sys.argv[1], sys.argv[2])
