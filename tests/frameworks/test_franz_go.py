"""franz-go's own integration tests, all of which pass on three Kafka nodes."""

import re
from collections.abc import Callable

import pytest

from harness import programs
from harness.cluster import Cluster

# These need share groups or SASL, or no broker.
LEFT_OUT = "Share|SCRAM|OAuth|^Test(Audit|OptValues|RackAwarePartitioning|Merge|Renumber|UndoStaged|CreateReqSkips)"


@pytest.mark.soak
def test_franz_gos_suite(require: Callable[..., None], new_cluster: Callable[..., Cluster]):
    require("go")
    variables = {"KGO_SEEDS": new_cluster().start().bootstrap, "KGO_TEST_RECORDS": "20000", "KGO_LOG_LEVEL": "none"}
    command = ["go", "test", "-v", "-count=1", "-parallel=4", "-timeout=30m", "-run", "^Test", "-skip", LEFT_OUT]
    folder, package = programs.ROOT / "tests/clients/go", "github.com/twmb/franz-go/pkg/kgo"
    done = programs.run(*command, package, cwd=folder, env=variables, status=None, seconds=2400)
    print(done.stdout[-20_000:] if done.returncode else "", done.stderr)
    assert (done.returncode, re.findall(r"--- FAIL: (\S+)", done.stdout)) == (0, [])
    assert {"TestGroupETL", "TestTxnEtl"} <= set(re.findall(r"--- PASS: (\S+)", done.stdout))
