"""franz-go's own integration tests, on three nodes."""

import re
from collections.abc import Callable
from subprocess import CompletedProcess

import pytest

from harness import programs
from harness.cluster import Cluster

# These need share groups or SASL, or no broker.
LEFT_OUT = "Share|SCRAM|OAuth|^Test(Audit|OptValues|RackAwarePartitioning|Merge|Renumber|UndoStaged|CreateReqSkips)"
# It wants two topics and stops at the first two that it sees, of which `__consumer_offsets` may be one. So it fails now
# and then on Kafka too.
RACING = "Test848RegexBrokerResolves"

pytestmark = pytest.mark.soak


def go_test(cluster: Cluster, *flags: str) -> CompletedProcess[str]:
    variables = {"KGO_SEEDS": cluster.bootstrap, "KGO_TEST_RECORDS": "20000", "KGO_LOG_LEVEL": "none"}
    command = ["go", "test", "-v", "-parallel=4", "-timeout=30m", *flags, "github.com/twmb/franz-go/pkg/kgo"]
    done = programs.run(*command, cwd=programs.ROOT / "tests/clients/go", env=variables, status=None, seconds=2400)
    print(done.stdout[-20_000:] if done.returncode else "", done.stderr)
    return done


def test_franz_gos_suite(require: Callable[..., None], new_cluster: Callable[..., Cluster]):
    require("go")
    done = go_test(new_cluster().start(), "-count=1", "-run", "^Test", "-skip", f"{LEFT_OUT}|{RACING}")
    assert (done.returncode, re.findall(r"--- FAIL: (\S+)", done.stdout)) == (0, [])
    assert {"TestGroupETL", "TestTxnEtl"} <= set(re.findall(r"--- PASS: (\S+)", done.stdout))


def test_the_racing_test_fails_only_by_stopping_early(
    require: Callable[..., None], new_cluster: Callable[..., Cluster]
):
    require("go")
    output = go_test(new_cluster().start(), "-count=40", "-run", f"^{RACING}$").stdout
    assert f"--- PASS: {RACING}" in output
    # A run that really lacked a topic would wait out the test's 30 seconds.
    failures = [float(seconds) for seconds in re.findall(r"--- FAIL: \S+ \((\S+)s\)", output)]
    assert [seconds for seconds in failures if seconds >= 15] == []
    assert output.count("did not consume from") == len(failures)
