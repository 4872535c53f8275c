"""Runs Milvus Lite's gRPC server on a folder, prints its port, and ends when stdin does."""

import sys

from milvus_lite.adapter.grpc.server import start_server_in_thread  # type: ignore[import-untyped]


def main() -> None:
    # Its engine takes one writer at a time.
    server, _, port = start_server_in_thread(sys.argv[1], port=0, max_workers=1)
    print(port, flush=True)
    sys.stdin.read()
    server.stop(0)


if __name__ == "__main__":
    main()
