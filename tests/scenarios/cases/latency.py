"""`prof requests` against the client's own clock, and on connections that have no requests."""

import json
import re
import resource
import time
from collections.abc import Callable

from harness import phrases, programs, requests
from harness.databases import postgres
from harness.failure import require
from harness.network import new_address, port_of, tls_file, use_tls, veth_pair
from harness.process import Word
from harness.prof import Mode, Prof
from harness.registry import scenario
from harness.services import Service, backend, nginx, redis, redis_cli
from harness.stage import Stage

Start = Callable[[Stage], Service]


def java(stage: Stage) -> Service:
    store = ["-Djavax.net.ssl.keyStore=server.p12", "-Djavax.net.ssl.keyStorePassword=test"]
    return backend(stage, programs.java(stage, "Server", *(store if tls_file(stage) else [])))


def python_on_ipv6(stage: Stage) -> Service:
    return backend(stage, programs.python("shop"), address=new_address(stage, "shop", "ipv6"))


SERVERS: dict[str, Start] = {
    "nginx": nginx,
    "redis": redis,
    "postgres": postgres,
    "python": lambda stage: backend(stage, programs.python("shop")),
    "asyncio": lambda stage: backend(stage, programs.python("aio")),
    "node": lambda stage: backend(stage, programs.node("server")),
    "go": lambda stage: backend(stage, programs.go(stage, "server")),
    "java": java,
}
WAYS: dict[str, list[Word]] = {
    "keep-alive": [],
    "fresh": ["-fresh"],
    "tls": ["-tls", "1.3"],
    "tls-fresh": ["-tls", "1.3", "-fresh"],
    "tls-1.2-fresh": ["-tls", "1.2", "-fresh"],
}
QUICK = ["nginx-tls-fresh", "redis-keep-alive", "postgres-tls", "python-tls-1.2-fresh", "node-fresh"]


def counted(stage: Stage, prof: Prof, start: Start, way: list[Word], percents: tuple[int, ...]) -> None:
    if "-tls" in way:
        use_tls(stage)
    service = start(stage)
    stage.run(*requests.load_command(stage, service, *way, "-now", "-pause", 0, "-count", 200))
    answer, client = requests.measure(stage, prof, service, *way, "-count", 400, "-pause", "1ms")
    requests.latency(answer, service, client, *percents)


for server, start in SERVERS.items():
    for name, way in WAYS.items():
        # A noisy machine delays the client itself, so only the counts are checked in CI.
        common = {"start": start, "way": way, "modes": (Mode.LIVE,)}
        scenario(f"requests/latency/{server}-{name}", percents=(50, 99), **common)(counted)
        if f"{server}-{name}" in QUICK:
            scenario(f"requests/count/{server}-{name}", quick=True, percents=(), **common)(counted)
scenario("requests/count/ipv6", quick=True, start=python_on_ipv6, way=[], percents=())(counted)
scenario("requests/count/unix", quick=True, start=lambda stage: redis(stage, "unix"), way=["-fresh"], percents=())(
    counted
)


@scenario("requests/packets/asyncio", server=lambda stage: programs.python("aio"), modes=(Mode.LIVE,))
@scenario("requests/packets/go", server=lambda stage: programs.go(stage, "server"), modes=(Mode.LIVE,))
@scenario("requests/packets/node", server=lambda stage: programs.node("server"), modes=(Mode.LIVE,))
def packets(stage: Stage, prof: Prof, server: Callable[[Stage], programs.Command]) -> None:
    """The client's clock includes its own wakeups. The times of the packets do not, however noisy the machine is."""
    near, far = veth_pair(stage, "192.0.2.1", "192.0.2.2")
    prof.profiler, service = "requests", backend(stage, far + server(stage), address="192.0.2.2:8080")
    tap = stage.start_ready(*far, *programs.python("packets"), "veth1", port_of(service.address))
    with prof.attached(service.process):
        stage.run(*near, *requests.load_command(stage, service, "-fresh", "-now", "-count", 400, "-pause", "1ms"))
    stage.trigger()
    tap.wait_for("done")
    requests.latency(prof.answer(), service, tap, 50, 95, 99)


@scenario("requests/count/busy-at-attach", quick=True)
def busy_at_attach(stage: Stage, prof: Prof) -> None:
    """A connection's addresses are sent once a second, so a shorter run needs them from its start."""
    prof.profiler, server = "requests", redis(stage)
    stage.start(*requests.load_command(stage, server, "-now", "-pause", 0, "-count", 1_000_000))
    counted = re.search(r" (\d+) requests", prof.observe(server.process, 0.3).text)
    require(counted and int(counted[1]) > 100, "the connection's requests are not counted")


@scenario("requests/healthy/nginx", start=nginx)
@scenario("requests/healthy/redis", start=redis)
@scenario("requests/healthy/postgres", start=postgres)
@scenario("requests/healthy/python", start=SERVERS["python"])
def healthy(stage: Stage, prof: Prof, start: Start) -> None:
    service = start(stage)
    answer, client = requests.measure(stage, prof, service, "-clients", 4, "-count", 1000, "-pause", "1ms")
    requests.latency(answer, service, client)
    requests.healthy(answer)


@scenario("long/requests-50000-connections", modes=(Mode.LIVE,))
def crowd(stage: Stage, prof: Prof) -> None:
    """Four servers share them, since a process may be limited to 20,000 descriptors."""
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    servers = [redis(stage, "tcp", "--maxclients", 13_000, "--tcp-backlog", 4096) for _ in range(4)]
    clients = [stage.start_ready(*programs.python("crowd"), port_of(one.address), 12_500, 600) for one in servers]
    pids = ",".join(str(server.process.pid) for server in servers)
    tracer, sizes = stage.start(prof.path, "requests", "-v", "--format", "json", "-p", pids, nice=0), []
    tracer.wait_until(lambda: phrases.TRACING in tracer.errors(), "began to trace")
    stage.trigger()
    for minute in range(1, 11):
        time.sleep(60)
        sizes.append(tracer.megabytes("RssAnon"))
        print(f"      minute {minute}: {sizes[-1]:.1f} MB", flush=True)
    made = sum(int(client.finish(90).split()[-1]) for client in clients)
    tracer.interrupt()
    rows = map(json.loads, tracer.finish().splitlines())
    counted = sum(row["calls"] for row in rows if row["type"] == "service")
    print(f"      {counted} of {made} requests are counted")
    require(counted == made, "the count is not exact")
    require(max(sizes[5:]) < 1.1 * max(sizes[1:5]), "its memory grows")


def _is_left_out(prof: Prof, service: Service, counted: int, what: str) -> None:
    answer = prof.answer()
    requests.count(answer, service, counted)
    require(f"left out: 1 connection with {what}" in answer.text, f"no connection is left out for {what}")


@scenario("requests/unmatched/push", quick=True)
def push(stage: Stage, prof: Prof) -> None:
    """The publishers' requests are counted, and the subscriber's connection is not."""
    prof.profiler, server = "requests", redis(stage)
    with prof.attached(server.process):
        subscriber = stage.start("stdbuf", "-oL", "redis-cli", "-p", port_of(server.address), "SUBSCRIBE", "news")
        subscriber.wait_until(subscriber.output, "subscribed")
        for _ in range(8):
            time.sleep(0.01)
            redis_cli(stage, server, "PUBLISH", "news", "hello")
    _is_left_out(prof, server, 8, "streaming")


@scenario("requests/unmatched/http-2")
def http_2(stage: Stage, prof: Prof) -> None:
    prof.profiler, server = "requests", nginx(stage, flags="http2")
    script = f"""
        const session = require("http2").connect("http://{server.address}");
        let left = 200;
        const ask = () => session.request().resume().on("end", () => (--left > 7 ? ask() : left || session.close()));
        for (let i = 0; i < 8; i++) ask();
    """
    with prof.attached(server.process):
        stage.run("node", "-e", script)
    _is_left_out(prof, server, 0, "")
