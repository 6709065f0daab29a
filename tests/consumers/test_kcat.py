import json
import re
import subprocess
from pathlib import Path

from coverwatch.schema.messages import Prediction


def test_the_example_in_the_docs(deploy, kafka, namespace, kcat):
    page = (Path(__file__).parents[2] / "docs/messages.md").read_text()
    example = re.search(r"```sh\n(kcat.*?)```", page, re.DOTALL)[1]
    example = re.sub(r"-b \S+ -t coverwatch\.", f"-b {kafka.address} -t {namespace}.", example)
    assert example.count(kafka.address) == example.count("kcat ")
    deployment = deploy(partitions=6, frozen=False)
    with deployment.serving():
        printed = subprocess.run(["sh", "-ec", example], capture_output=True, check=True, timeout=120).stdout
        deployment.drain()
    assert [Prediction(**json.loads(line)).id for line in printed.splitlines()] == ["s-1/0/0", "s-1/1/0"]
    assert deployment.status("north").classes["sepsis"].hours == 2
    assert deployment.messages("dead-letters") == {}
