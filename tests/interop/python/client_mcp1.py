"""A client on the official Python SDK 1.x. Usage: client_mcp1.py URL KEY [--no-elicitation]"""

import sys

import anyio
import httpx
from commands import Command, Progress, commands, has_elicitation, report, user
from mcp import ClientSession, McpError, types
from mcp.client.streamable_http import streamable_http_client
from pydantic import AnyUrl, FileUrl


async def main(url: str, key: str) -> None:
    async with (
        httpx.AsyncClient(headers={"Authorization": f"Bearer {key}"}, timeout=None) as http,
        streamable_http_client(url, http_client=http) as (read, write, _),
        ClientSession(
            read,
            write,
            elicitation_callback=elicit if has_elicitation else None,
            sampling_callback=sample,
            list_roots_callback=list_roots,
        ) as session,
    ):
        report(revision=(await session.initialize()).protocolVersion)
        async for command in commands():
            await obey(session, command)


async def obey(session: ClientSession, command: Command) -> None:
    progress = Progress(command)
    # This SDK leaves it to the application to tell the server, and has no other way to the id.
    cancelled = types.CancelledNotificationParams(requestId=session._request_id)
    with progress.scope:
        try:
            result = await send(session, command, progress)
            report(result=result, progress=progress.seen, forms=user.forms)
        except McpError as failure:
            report(error=failure.error)
    if progress.scope.cancelled_caught:
        notification = types.CancelledNotification(params=cancelled)
        await session.send_notification(types.ClientNotification(notification))
        report(cancelled=True)


async def send(session: ClientSession, command: Command, progress: Progress) -> types.Result:
    params = command.params
    match command.method:
        case "tools/list":
            return await session.list_tools()
        case "tools/call":
            return await session.call_tool(**params, progress_callback=progress)
        case "resources/list":
            return await session.list_resources()
        case "resources/templates/list":
            return await session.list_resource_templates()
        case "resources/read":
            return await session.read_resource(AnyUrl(params["uri"]))
        case "prompts/list":
            return await session.list_prompts()
        case "prompts/get":
            return await session.get_prompt(**params)
    raise ValueError(f"no such command: {command.method}")


async def elicit(context: object, params: types.ElicitRequestParams) -> types.ElicitResult:
    return types.ElicitResult(**user.answer(params.message))


async def sample(
    context: object, params: types.CreateMessageRequestParams
) -> types.CreateMessageResult:
    text = types.TextContent(type="text", text=f"model heard {params.systemPrompt}")
    return types.CreateMessageResult(role="assistant", model="echo", content=text)


async def list_roots(context: object) -> types.ListRootsResult:
    return types.ListRootsResult(roots=[types.Root(uri=FileUrl("file:///project"))])


anyio.run(main, sys.argv[1], sys.argv[2])
