"""The Filecoin crates judge the daemon's proofs. `make reference` runs this test without Go."""

from filecoin_support import CASES
from serve_support import EACH_KIND, Daemon, Result, request
from test_filecoin_verdicts import BUILT, accepts, for_another_sector, pytestmark  # noqa: F401


def test_the_crates_accept_each_kind_of_proof_for_its_sector_alone(tmp_path):
    with Daemon(keys := (BUILT / "keys").absolute(), backend="auto") as daemon:
        for name in EACH_KIND:
            result = daemon.client.start_proving(request(name), timeout=None).result().result
            assert result.status == Result.COMPLETED, result.error_message
            claim = CASES[name] | {"proof": result.proof.hex()}
            assert accepts(keys, claim, tmp_path)
            assert not accepts(keys, for_another_sector(claim), tmp_path)
