"""The daemon under load, a warm job's first step, and what tracing costs a step. Linux only, and only on loopback."""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPResponse
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from harness import Bench, Record, markdown, output

CLIENTS = 16
FINAL_STATES = ("succeeded", "failed", "cancelled")
POLL_SECONDS = 0.05
SMALL: Record = {"data": "small", "sampler": "neighbor", "batch_size": 64, "hidden": 16, "recycle": 2, "patience": 0}
CHANGES_FOR: dict[str, Record] = {
    "succeeded": {},
    "failed": {"lr": 1e12, "optimizer": "sgd"},
    "cancelled": {"steps": 1 << 30},
}


@dataclass(frozen=True)
class Daemon:
    pid: int
    address: str
    token: str

    @contextmanager
    def request(self, path: str, body: Record | None = None) -> Iterator[HTTPResponse]:
        with closing(HTTPConnection(self.address, timeout=600)) as connection:
            method, text = ("GET", None) if body is None else ("POST", json.dumps(body))
            connection.request(method, f"/v1/jobs{path}", text, {"authorization": f"Bearer {self.token}"})
            response = connection.getresponse()
            if response.status >= 300:
                raise RuntimeError(f"{method} {path}: {response.read().decode()}")
            yield response

    def call(self, path: str, body: Record | None = None) -> Record:
        with self.request(path, body) as response:
            return dict(json.load(response))

    def run(self, job: Record) -> Iterator[Record]:
        with self.request(f"/{self.call('', job)['id']}/events") as events:
            yield from (json.loads(line[5:]) for line in events if line.startswith(b"data:"))

    def resources(self) -> list[str]:
        """Resident MiB, threads and open files, of the daemon and then of its workers together."""
        statuses = {}
        for process in Path("/proc").glob("[0-9]*"):
            try:
                statuses[process] = dict(line.split(":", 1) for line in (process / "status").read_text().splitlines())
            except OSError:
                continue
        cells = []
        for relation in ("Pid", "PPid"):
            ours = {process: status for process, status in statuses.items() if int(status[relation]) == self.pid}
            memory = sum(int(status["VmRSS"].split()[0]) for status in ours.values()) / 1024
            threads = sum(int(status["Threads"]) for status in ours.values())
            cells += [f"{memory:.1f}", str(threads), str(sum(len(os.listdir(process / "fd")) for process in ours))]
        return cells


@contextmanager
def serve(bench: Bench, data_root: Path, variables: dict[str, str]) -> Iterator[Daemon]:
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("OTEL_", "LAZYGNN_TOKEN"))}
    environment |= {"LAZYGNN_LOG": "warn", **variables}
    with tempfile.TemporaryDirectory() as state:
        flags = ["--listen", "127.0.0.1:0", "--state", state, "--data-root", str(data_root), "--devices", bench.device]
        command = [str(bench.lazygnn), "serve", *flags]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
            try:
                assert process.stdout
                address, token = process.stdout.readline().strip().split("http://")[1].split("/?token=")
                yield Daemon(process.pid, address, token)
            finally:
                process.terminate()


def load(bench: Bench, root: Path, args: argparse.Namespace) -> str:
    """Of every ten jobs one diverges and one is cancelled, queued or running. Clients poll their jobs to the end."""
    latencies: list[float] = []
    with serve(bench, root, {}) as daemon:

        def client(number: int) -> str:
            expected = {3: "failed", 7: "cancelled"}.get(number % 10, "succeeded")
            job = daemon.call("", {**SMALL, "steps": 50, "seed": number, **CHANGES_FOR[expected]})
            deadline = time.monotonic() + 600
            while job["state"] not in FINAL_STATES and time.monotonic() < deadline:
                if expected == "cancelled" and (number % 20 == 7 or job["state"] == "running"):
                    daemon.call(f"/{job['id']}/cancel", {})
                time.sleep(POLL_SECONDS)
                start = time.perf_counter()
                job = daemon.call(f"/{job['id']}")
                latencies.append(time.perf_counter() - start)
            if job["state"] != expected:
                raise RuntimeError(f"this job should have {expected}: {job}")
            return expected

        rows, endings, start = [], Counter[str](), time.perf_counter()
        with ThreadPoolExecutor(CLIENTS) as clients:
            for first in range(0, args.jobs, 100):
                endings.update(clients.map(client, range(first, min(first + 100, args.jobs))))
                time.sleep(0.2)
                rows.append([endings.total(), *daemon.resources()])
        seconds = time.perf_counter() - start
    median, tail, most = (1e3 * wait for wait in (*statistics.quantiles(latencies, n=100)[49::49], max(latencies)))
    header = ["Jobs", "Daemon MiB", "Threads", "Files", "Worker MiB", "Threads", "Files"]
    return (
        f"{markdown(header, rows)}\n{dict(endings)} in {seconds:.0f} s. {len(latencies)} status requests: median "
        f"{median:.1f} ms, 99th percentile {tail:.1f} ms, most {most:.1f} ms"
    )


def warm(bench: Bench, root: Path, args: argparse.Namespace) -> str:
    """From sending a job until an event says that its first step has been taken."""
    rows = []
    for data in [root / "demo", *(bench.real(name) or bench.graph(name) for name in args.warm_on)]:
        with serve(bench, data.parent, {}) as daemon:
            times = []
            for _ in range(11):
                start = time.perf_counter()
                events = daemon.run({"data": data.name, "steps": 1, "eval_every": 0})
                times.append(min(time.perf_counter() - start for job in events if (job["progress"] or {}).get("step")))
        figures = (times[0], statistics.median(times[1:]), max(times[1:]))
        rows.append([data.name, *(f"{1e3 * seconds:.0f}" for seconds in figures)])
    return markdown(["Data", "Cold, ms", "Warm, median of 10", "Warm, most"], rows)


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["content-length"]))
        self.send_response_only(200)
        self.send_header("content-length", "0")
        self.end_headers()


def tracing(bench: Bench, root: Path, args: argparse.Namespace) -> str:
    """The same steps by `lazygnn train`, where nothing subscribes to the stages, and by the daemon with OTLP on."""
    receiver = HTTPServer(("127.0.0.1", 0), Receiver)
    threading.Thread(target=receiver.serve_forever, daemon=True).start()
    rows = []
    with serve(bench, root, {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{receiver.server_port}"}) as daemon:
        for workload in ({**SMALL, "steps": 1000}, {"data": "demo", "sampler": "neighbor", "steps": 20}):
            job = {**workload, "eval_every": 0, "precision": bench.precision}
            options = {key: value for key, value in job.items() if key not in ("data", "precision")}
            flags = " ".join(f"--{key.replace('_', '-')} {value}" for key, value in options.items())
            plain, traced = [], []
            for _ in range(args.pairs):
                plain.append(bench.train(root / job["data"], flags)["ms"])
                *_, ended = daemon.run(job)
                traced.append(1e3 * ended["summary"]["train_seconds"] / job["steps"])
            added = sorted(100 * (on / off - 1) for on, off in zip(traced, plain, strict=True))
            # The ranks that hold the true median with 95% confidence, whatever the distribution.
            rank = max(0, int(args.pairs / 2 - 0.98 * args.pairs**0.5) - 1)
            interval = f"{added[rank]:+.1f}% to {added[-1 - rank]:+.1f}%"
            medians = (f"{statistics.median(times):.4f}" for times in (plain, traced))
            rows.append([job["data"], *medians, f"{statistics.median(added):+.1f}%", interval])
    return markdown(["Data", "Command, ms a step", "Daemon", "Added, median", "95% interval"], rows)


def main() -> None:
    measurements = {"load": load, "warm": warm, "tracing": tracing}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measurement", choices=measurements)
    parser.add_argument("--jobs", type=int, default=500, help="for load")
    parser.add_argument("--warm-on", nargs="*", default=[], metavar="NAME", help="for warm: more data sets or shapes")
    parser.add_argument("--pairs", type=int, default=100, help="for tracing: runs of each kind, taken in turn")
    Bench.add_arguments(parser)
    args = parser.parse_args()
    bench = Bench.of(args)
    with tempfile.TemporaryDirectory() as root:
        output([bench.lazygnn, "generate", "demo", "--nodes", 2000, "--out", Path(root, "small")])
        output([bench.lazygnn, "generate", "demo", "--out", Path(root, "demo")])
        print(measurements[args.measurement](bench, Path(root), args))


if __name__ == "__main__":
    main()
