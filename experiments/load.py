"""Load `drfact serve` with concurrent clients. Run it on an idle Linux machine.

Every reply is compared with what one client got for that question.
"""

import argparse
import asyncio
import json
import re
import subprocess
import sys
import time
import urllib.request
from itertools import count
from urllib.parse import urlsplit

import numpy as np

from drfact import Engine
from drfact.evaluation.questions import read_questions

QUESTIONS = 512


class Client:
    """One connection. An HTTP library would take much of the processor from the server."""

    async def connect(self, address: str) -> Client:
        parts = urlsplit(address)
        self._reader, self._writer = await asyncio.open_connection(parts.hostname, parts.port)
        return self

    async def ask(self, question: str | list[str]) -> bytes:
        body = json.dumps({"question": question}).encode()
        head = "POST /ask HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
        self._writer.write(f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body)
        reply = await self._reader.readuntil(b"\r\n\r\n")
        content = await self._reader.readexactly(int(re.search(rb"length: (\d+)", reply)[1]))
        return content if reply.startswith(b"HTTP/1.1 200") else b""


def same(first: bytes, second: bytes) -> bool:
    """The same answers in the same order, with the same chains."""
    ours, theirs = (
        [(a["concept"], [step["id"] for step in a["chain"]]) for a in json.loads(reply)["answers"]]
        for reply in (first, second)
    )
    return ours == theirs


def resident_mb(address: str) -> int:
    with urllib.request.urlopen(f"{address}metrics") as reply:
        found = re.search(rb"(?m)^process_resident_memory_bytes (\S+)", reply.read())
    return round(float(found[1]) / 1e6)


async def measure(address: str, texts: list[str], clients: int, seconds: float) -> dict:
    one, alone, times = await Client().connect(address), [], []
    for text in texts:
        start = time.perf_counter()
        alone.append(await one.ask(text))
        times.append(time.perf_counter() - start)
    start = time.perf_counter()
    await one.ask(texts)
    batch = len(texts) / (time.perf_counter() - start)
    numbers, replies, memory, end = count(), [], [], time.perf_counter() + seconds

    async def keep_asking() -> None:
        client = await Client().connect(address)
        while time.perf_counter() < end:
            number = next(numbers) % len(texts)
            replies.append((number, await client.ask(texts[number])))

    async def watch() -> None:
        for _ in range(6):
            await asyncio.sleep(seconds / 6)
            memory.append(await asyncio.to_thread(resident_mb, address))

    await asyncio.gather(watch(), *(keep_asking() for _ in range(clients)))
    return {
        "one_client_median_ms": round(1000 * float(np.median(times)), 1),
        "http_batch_a_second": round(batch),
        "concurrent_a_second": round(len(replies) / seconds),
        "requests": len(replies),
        "errors": sum(not reply for _, reply in replies),
        "different": sum(bool(reply) and not same(reply, alone[n]) for n, reply in replies),
        "resident_mb": memory,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--index", required=True)
    parser.add_argument("--model")
    parser.add_argument("--data", required=True, nargs="+")
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--seconds", type=float, default=60)
    options = parser.parse_args()
    texts = [q.text for path in options.data for q in read_questions(path, labelled=False)]
    texts = np.random.default_rng(0).permutation(texts)[:QUESTIONS].tolist()
    engine = Engine(options.index, options.model)
    engine.ask(texts)
    start = time.perf_counter()
    engine.ask(texts)
    figures = {"python_batch_a_second": round(len(texts) / (time.perf_counter() - start))}
    command = [sys.executable, "-m", "drfact", "serve", "--index", options.index, "--port", "0"]
    command += ["--model", options.model] if options.model else []
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = server.stdout.readline().strip()
            figures |= asyncio.run(measure(address, texts, options.clients, options.seconds))
        finally:
            server.terminate()
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
