"""A service for Toolward's `checks` that masks personal data. ../README.md says how to run it."""

from argparse import ArgumentParser
from functools import cache
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from exact_json import Json, parse, write
from messages import Mask, mask_data, mask_message
from personal_data import Masker

# The model reads one text at a time, so a long message would make every other check late.
MOST_CHARACTERS = 50_000
MOST_STRINGS = 1_000


class TooLong(Exception):
    pass


def decide(question: dict[str, Json], mask: Mask) -> Json:
    member = "arguments" if question["phase"] == "arguments" else "result"
    walk = mask_data if question["type"] == "call" else mask_message
    try:
        walk(question[member], _counter())
    except TooLong:
        return {"allow": False, "message": "It is too long to search for personal data."}
    # A result often has each string twice: in `content` and in `structuredContent`.
    masked = walk(question[member], cache(mask))
    return {"allow": True} if masked == question[member] else {"allow": True, member: masked}


def _counter() -> Mask:
    """A mask that changes nothing, and raises TooLong once it has been given too much."""
    strings = characters = 0

    @cache
    def count(text: str) -> str:
        nonlocal strings, characters
        strings, characters = strings + 1, characters + len(text)
        if strings > MOST_STRINGS or characters > MOST_CHARACTERS:
            raise TooLong
        return text

    return count


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    masker: Masker

    def do_POST(self) -> None:
        # An exception closes the connection, which the gateway takes for a failure of the check.
        match parse(self.rfile.read(int(self.headers["Content-Length"]))):
            case {"input": dict(question)}:
                answer = write({"result": decide(question, self.masker.mask)}).encode()
            case _:
                return self.send_error(HTTPStatus.BAD_REQUEST, "The body has no `input`")
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)


def main() -> None:
    parser = ArgumentParser(description="Masks personal data for Toolward's checks.")
    parser.add_argument("--port", type=int, default=8182)
    parser.add_argument("--model", default="en_core_web_sm", help="a spaCy package, or its folder")
    options = parser.parse_args()
    Handler.masker = Masker(options.model)
    with ThreadingHTTPServer(("127.0.0.1", options.port), Handler) as server:
        print(f"http://127.0.0.1:{server.server_port}/", flush=True)
        server.serve_forever()


if __name__ == "__main__":
    main()
