"""The Filecoin crates judge the daemon's proofs. `make reference` runs this test without Go."""

from serve_support import EACH_KIND, Daemon, Result, request
from test_filecoin_verdicts import BUILT, assert_for_its_sector_alone, pytestmark  # noqa: F401


def test_the_crates_accept_each_kind_of_proof_for_its_sector_alone(tmp_path):
    with Daemon(keys := (BUILT / "keys").absolute(), backend="auto") as daemon:
        for name in EACH_KIND:
            result = daemon.client.start_proving(request(name), timeout=None).result().result
            assert result.status == Result.COMPLETED, result.error_message
            assert_for_its_sector_alone(name, result.proof, keys, tmp_path)
