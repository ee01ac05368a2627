"""Run the compose file's services as local processes, with its paths and addresses mapped to free ones."""

import json
import os
import re
import subprocess
from contextlib import ExitStack, suppress
from graphlib import TopologicalSorter
from pathlib import Path

import httpx

from tests.deploy.tools import ROOT, output, tool
from tests.harness import Process, free_port

PORTS = {"redis": 6379, "api": 8000, "prometheus": 9090}


def compose_config(*profiles, **variables):
    flags = [f"--profile={profile}" for profile in profiles]
    command = [tool("docker-compose"), "--env-file", os.devnull, *flags, "config", "--format", "json"]
    return json.loads(output(*command, cwd=ROOT, env={"PATH": os.environ["PATH"], **variables}))


class Container(Process):
    def __init__(self, stack, name):
        self._stack, service = stack, stack.config["services"][name]
        image = stack.images.get(service.get("build", {}).get("target"))
        self._paths = dict(image.paths) if image else {}
        self._mount(service, stack.folder / name)
        self._health_check = service.get("healthcheck", {}).get("test") or (image and image.health_check)

        given = (image.environment if image else {}) | service.get("environment", {})
        self.environment = {"PATH": os.environ["PATH"], "OMP_NUM_THREADS": "1"}
        self.environment |= {key: self._local(value) for key, value in given.items()}
        self.environment["PATH"] = self.environment["PATH"].replace("$PATH", os.defpath)
        # A busy test machine must not pass for a failing Redis.
        self.environment["REELRANK_STORE_TIMEOUT"] = "2"
        self.workdir = self._local(image.workdir) if image else stack.folder

        command = list(map(self._local, service["command"] or image.command))
        if name == "prometheus":
            command.insert(0, tool("prometheus"))
        elif name == "redis":
            command += ["--bind", "127.0.0.1"]
        in_workdir = ["sh", "-c", 'cd "$0" && exec "$@"', self.workdir]
        self.launch([*in_workdir, *command], stack.folder / f"{name}.log", self.environment)

    def _mount(self, service, own):
        texts = {
            one["target"]: self._stack.config["configs"][one["source"]]["content"]
            for one in service.get("configs", ())
        }
        for mount in service["volumes"]:
            # A named volume goes in the stack's folder; a bound path is absolute already.
            source = self._stack.folder / "volumes" / mount["source"]
            if source.is_file():
                texts[mount["target"]] = source.read_text()
            else:
                source.mkdir(parents=True, exist_ok=True)
                self._paths[mount["target"]] = source
        for target, text in texts.items():
            own.mkdir(exist_ok=True)
            self._paths[target] = own / Path(target).name
            self._paths[target].write_text(self._stack.on_loopback(text))

    def _local(self, text):
        paths = "|".join(map(re.escape, self._paths))
        text = self._stack.on_loopback(text)
        return re.sub(rf"(?<![\w/])({paths})(?![\w-])", lambda found: str(self._paths[found[0]]), text)

    def execute(self, *command):
        """As `docker compose exec` would."""
        return output(*command, cwd=self.workdir, env=self.environment)

    def _is_healthy(self):
        command = list(map(self._stack.on_loopback, self._health_check))
        command = ["sh", "-c", command[1]] if command[0] == "CMD-SHELL" else command
        return subprocess.run(command, env=self.environment, capture_output=True).returncode == 0

    def wait_for(self, condition):
        if condition == "service_healthy":
            self.wait_ready(self._is_healthy)
        elif condition == "service_completed_successfully":
            assert self.process.wait(600) == 0, self.log


class Stack(ExitStack):
    """`images` has an Image for each target. Keyword arguments are what a .env file would hold."""

    def __init__(self, folder, images, *profiles, **variables):
        super().__init__()
        self.folder, self.images, self.containers = folder, images, {}
        self.config = compose_config(*profiles, **variables)
        self.ports = {name: free_port() for name in PORTS}
        self._http = self.enter_context(httpx.Client(timeout=60, trust_env=False))

    def on_loopback(self, text):
        local = {str(PORTS[name]): str(port) for name, port in self.ports.items()}
        text = re.sub(rf"(\b(?:{'|'.join(PORTS)})|(?<==)):(?=\d)", "127.0.0.1:", text)
        text = re.sub(rf"(?<![^ :])({'|'.join(local)})\b(?![/-])", lambda found: local[found[0]], text)
        return text.replace("0.0.0.0", "127.0.0.1")

    def up(self, *names):
        """Start these services, each after what it depends on."""
        needs = {name: self.config["services"][name].get("depends_on", {}) for name in names}
        for name in TopologicalSorter(needs).static_order():
            if name in needs:
                for other, how in needs[name].items():
                    self.containers[other].wait_for(how["condition"])
                self.containers[name] = self.enter_context(Container(self, name))

    def stop(self, *names):
        for name in names:
            self.containers[name].process.terminate()
            self.containers[name].process.wait(60)

    def request(self, service, method, path, **options):
        return self._http.request(method, f"http://127.0.0.1:{self.ports[service]}{path}", **options)

    def query(self, expression):
        """Prometheus's answer, which is empty while it starts."""
        with suppress(httpx.ConnectError):
            reply = self.request("prometheus", "GET", "/api/v1/query", params={"query": expression})
            if reply.status_code != 503:
                assert reply.is_success, reply.text
                return reply.json()["data"]["result"]
        return []
