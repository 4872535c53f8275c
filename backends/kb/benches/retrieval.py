#!/usr/bin/env python3
"""Measures recall through MCP. Linux only: it reads the server's CPU time from /proc.

A question counts if a passage of a file that answers it is among the first results.
"""

import argparse
import json
import os
import random
import subprocess
import tempfile
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import unquote

from question_sets import SETS, QuestionSet

TOOLS = {"keyword_search": "query", "searchKnowledgeBase": "question", "askWithRag": "question"}


class Server:
    def __init__(self, command: list[str]) -> None:
        self.process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8"
        )

    def search(self, tool: str, question: str) -> list[str]:
        """The file of each passage."""
        assert self.process.stdin and self.process.stdout
        meta = {
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientCapabilities": {},
        }
        params = {"name": tool, "arguments": {TOOLS[tool]: question, "topK": 3}, "_meta": meta}
        request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
        print(json.dumps(request), file=self.process.stdin, flush=True)
        found = json.loads(self.process.stdout.readline())["result"]["structuredContent"]
        assert "keyword only" not in found.get("notice", ""), found["notice"]
        return [unquote(passage["uri"]).split("/", 3)[3] for passage in found["passages"]]

    def cpu_seconds(self) -> float:
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of the sets' repositories")
    parser.add_argument("--binary", default="target/release/toolward-kb")
    parser.add_argument("--keep", type=Path, help="keep the indexes here, to embed only once")
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    parser.add_argument("--tools", nargs="+", choices=TOOLS, default=list(TOOLS))
    parser.add_argument("--limit", type=int, help="ask a seeded random sample of this size")
    parser.add_argument("--off-topic", type=int, default=100, help="how many of each kind")
    parser.add_argument("--index", nargs=argparse.REMAINDER, default=[], help="options of `index`")
    options = parser.parse_args()

    columns = (
        "questions recall@1 recall@3 refused requests-refused trivia-refused one-document CPU-ms"
    )
    print(f"{'set':16} {'tool':20} {columns}")
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.sets:
            folder, questions = Path(options.keep or scratch, name), SETS[name](options.data)
            write(questions, folder / "documents/set")
            folders = [str(folder / "documents"), "--state", str(folder / "state")]
            index = [options.binary, "index", *folders, *options.index]
            subprocess.run(index, check=True, stdout=subprocess.DEVNULL)
            server = Server([options.binary, "serve", "--stdio", *folders])
            server.search("askWithRag", "Are the models loaded?")
            for tool in options.tools:
                figures = evaluate(server, tool, questions, options.limit, options.off_topic)
                print(f"{name:16} {tool:20} {figures}", flush=True)
            server.process.communicate()


def write(questions: QuestionSet, folder: Path) -> None:
    for name, text in questions.documents.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")


def sample(questions: Iterable[str], limit: int | None) -> list[str]:
    shuffled = sorted(questions)
    random.Random(0).shuffle(shuffled)
    return shuffled[:limit]


def evaluate(
    server: Server, tool: str, questions: QuestionSet, limit: int | None, off_topic: int
) -> str:
    def share(outcomes: list[bool]) -> float:
        return sum(outcomes) / len(outcomes) if outcomes else float("nan")

    started = server.cpu_seconds()
    asked = sample(questions.questions, limit)
    results = [(server.search(tool, text), questions.questions[text]) for text in asked]
    milliseconds = (server.cpu_seconds() - started) / len(asked) * 1000
    first, top_three = (
        share([not answers.isdisjoint(found[:k]) for found, answers in results]) for k in (1, 3)
    )
    refused = share([not found for found, _ in results])
    repeated = share([len(found) == 3 and len(set(found)) == 1 for found, _ in results])
    requests, trivia = (
        share([not server.search(tool, text) for text in sample(texts, off_topic)])
        for texts in (questions.requests, questions.trivia)
    )
    return (
        f"{len(asked):9} {first:8.3f} {top_three:8.3f} {refused:7.3f} "
        f"{requests:16.3f} {trivia:14.3f} {repeated:12.3f} {milliseconds:6.0f}"
    )


if __name__ == "__main__":
    main()
