"""`%%prove` and `%gpu_timeline`, in a shell that has no kernel and so no widgets."""

import json
import re
import shutil
import traceback
from contextlib import contextmanager
from pathlib import Path

import IPython
import pytest
from IPython.core.completer import provisionalcompleter
from IPython.core.error import UsageError
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output
from support import FIXTURES, witness_values
from traitlets.config import Config

import cuzk_nb as cz
from cuzk_nb import example
from cuzk_nb.curves import BN254
from cuzk_nb.magics import loaded_keys
from cuzk_nb.pipeline import setup_cache
from cuzk_nb.scheduling.tuning import KNOBS, flag

CASE = FIXTURES[BN254]
CUBE = """@cz.circuit(curve="bls12-381")
def cube(x: cz.Private, y: cz.Public):
    cz.assert_equal(x**3 + x + 5, y)
"""


@contextmanager
def loaded_extension():
    shell = InteractiveShell.instance(config=Config({"HistoryManager": {"enabled": False}}))
    shell.run_line_magic("load_ext", "cuzk_nb")
    yield shell
    shell.run_line_magic("unload_ext", "cuzk_nb")
    InteractiveShell.clear_instance()


@pytest.fixture
def shell(tmp_path, monkeypatch):
    """IPython with the extension loaded, in a folder with circuit.zkey and witness.wtns."""
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    monkeypatch.setattr(setup_cache, "cache_directory", lambda: tmp_path / "cache")
    monkeypatch.chdir(shutil.copytree(CASE, tmp_path / "work"))
    with loaded_extension() as shell:
        shell.user_ns["cz"] = cz
        yield shell


def shown(call, *arguments):
    with capture_output() as captured:
        call(*arguments)
    return captured.outputs[-1].data


def prove(shell, line="--key circuit.zkey -o run", body='"witness.wtns"'):
    return shown(shell.run_cell_magic, "prove", line, body)


def test_the_card_has_the_verdict_the_signals_and_the_stages(shell, backend_name):
    card = prove(shell, f"--key circuit.zkey --backend {backend_name} -o run")
    run = shell.user_ns["run"]
    assert run.verified and run.backend == backend_name
    private = str(witness_values(CASE / "witness.wtns")[-2])
    for text in (card["text/plain"], card["text/html"]):
        assert "1 proof verified" in text and "msm_h" in text and backend_name in text
        assert all(signal in text for signal in json.loads((CASE / "public.json").read_text()))
        assert private not in text


@pytest.mark.parametrize(
    ("body", "proofs"),
    [
        ("name = 'witness'\nname + '.wtns'  # a comment\n", 1),
        (json.dumps(list(map(str, witness_values(CASE / "witness.wtns")))), 1),
        ('["witness.wtns", "witness.wtns"]', 2),
        ("from pathlib import Path\n%env A=1\nPath().glob('*.wtns')", 1),
    ],
    ids=["python", "json", "list", "generator"],
)
def test_bodies_and_jobs(shell, body, proofs):
    prove(shell, "--key circuit.zkey --jobs 2 -o run", body)
    assert len(shell.user_ns["run"].proofs) == 2 * proofs


def test_the_body_runs_in_the_users_namespace(shell):
    shell.user_ns["stem"] = "witness"
    prove(shell, body="path = f'{stem}.wtns'\npath")
    assert shell.user_ns["path"] == "witness.wtns"


def test_a_key_by_quoted_path_expansion_or_variable(shell):
    name = shutil.copy("circuit.zkey", "a <b> key.zkey")
    shell.user_ns.update(path=name, key=cz.load_key(name))
    for line in (f'--key "{name}"', '--key "$path"', "--key key"):
        html = prove(shell, line)["text/html"]
        assert "a &lt;b&gt; key.zkey" in html and "<b> key" not in html


def test_the_key_is_read_again_only_when_it_changes(shell, monkeypatch):
    reads = []
    monkeypatch.setattr(loaded_keys, "load_key", lambda p, r1cs: reads.append(p) or cz.load_key(p))
    prove(shell)
    prove(shell)
    assert len(reads) == 1
    shutil.copy(example.KEY, "circuit.zkey")
    assert "1 proof verified" in prove(shell, body=repr(str(example.WITNESS)))["text/plain"]
    assert len(reads) == 2


def test_an_unchecked_run_does_not_say_verified(shell):
    card = prove(shell, "--key circuit.zkey --no-verify")
    assert "unchecked" in card["text/plain"] and "verified" not in card["text/html"]


@pytest.mark.parametrize(
    ("line", "body", "message"),
    [
        ("--key witness.wtns", '"circuit.zkey"', "are the arguments swapped"),
        ("", '"witness.wtns"', "this needs a key"),
        ("--key circuit.zkey", '{"a": 1}', "use --wasm"),
        ("", CUBE + "cube", "call it with its inputs"),
        (
            "",
            CUBE + "cube(x=3, y=36)",
            r"constraint 1 is violated\n  in cube, line 4: cz.assert_eq",
        ),
        (
            "",
            CUBE.replace("cz.assert", "if x: cz.assert") + "cube(3, 35)",
            r"(?s)cz.select.*line 4: if x",
        ),
        ("--key circuit.zkey  # it's a comment", '{"a": true,}', "not valid JSON at line 1"),
        ("--key circuit.zkey", '{"a": 1', "not valid JSON"),
        ("--key circuit.zkey", "witness.wtns", "a path needs quotes"),
        ("--key circuit.zkey", "x = (\n", "line 2 of the cell is not valid Python"),
        ("--key circuit.zkey", "x = 1", "must end with what to prove"),
        ("--key circuit.zkey", "[]", "nothing to prove"),
        ("--key circuit.zkey", "[1, 2, 3]", "but it has 3"),
        ("--key circuit.zkey --jobs 0", '"witness.wtns"', "--jobs: expected 1 or more"),
        ("--key circuit.zkey -o 2x", '"witness.wtns"', "expected a variable's name"),
        ("--key 'circuit.zkey", '"witness.wtns"', "no closing quotation"),
        ("--key circuit.zkey --backend tpu", '"witness.wtns"', "invalid choice"),
    ],
)
def test_a_mistake_is_a_short_message(shell, line, body, message):
    with pytest.raises(UsageError, match=message):
        prove(shell, line, body)


def test_an_error_in_the_body_points_at_its_line(shell):
    with pytest.raises(ZeroDivisionError) as error:
        prove(shell, body="x = 1\ny = x / 0\ny")
    frame = traceback.extract_tb(error.tb)[-1]
    assert (frame.lineno, frame.line) == (3, "y = x / 0")


def test_gpu_timeline_draws_the_last_run_or_a_named_one(shell, backend_name):
    with pytest.raises(UsageError, match="no run yet"):
        shell.run_line_magic("gpu_timeline", "")
    prove(shell, f"--key circuit.zkey --backend {backend_name} -o first")
    prove(shell, f"--key circuit.zkey --backend {backend_name} -o second")
    for line, name in (("-o drawn", "second"), ("first -o drawn", "first")):
        view = shown(shell.run_line_magic, "gpu_timeline", line)
        assert shell.user_ns["drawn"] is shell.user_ns[name].timeline
        clock = "CUDA events" if backend_name == "cuda" else "the host's clock"
        assert clock in view["text/plain"] and "msm_h" in view["text/plain"]


def test_a_circuit_in_the_cell_is_set_up_once(shell, backend_name, monkeypatch):
    setups, generate = [], setup_cache.generate_key
    monkeypatch.setattr(setup_cache, "generate_key", lambda *a: setups.append(a) or generate(*a))
    line = f"--backend {backend_name} -o run"
    card = prove(shell, line, CUBE + "cube(x=3, y=35)")["text/plain"]
    assert "1 proof verified" in card and "public: 35" in card and "needs a ceremony" in card
    first = shell.user_ns["run"]
    prove(shell, line, CUBE + "[[cube(x=3, y=35), cube(x=2, y=15)]]")
    shell.run_line_magic("reload_ext", "cuzk_nb")  # as a new kernel would, it finds the file
    prove(shell, line, CUBE + "cube(x=1, y=7)")
    assert len(setups) == 1 and cz.verify(first.key, shell.user_ns["run"].proofs[0])
    prove(shell, line, CUBE.replace("+ 5", "+ 6") + "cube(x=1, y=8)")
    assert len(setups) == 2


@pytest.mark.parametrize("key", ["--key circuit.zkey", "--r1cs circuit.r1cs"])
def test_a_pasted_input_json(shell, key):
    body = (CASE.parent / "mixed.input.json").read_text()
    prove(shell, f"{key} --wasm circuit.wasm -o run", body)
    expected = json.loads((CASE / "public.json").read_text())
    assert shell.user_ns["run"].proofs[0].public == list(map(int, expected))


def test_a_pasted_input_json_with_a_repeated_name(shell):
    with pytest.raises(UsageError, match="'a' is given twice"):
        prove(shell, "--key circuit.zkey --wasm circuit.wasm", '{"a": 1, "a": 2}')


def test_a_workload_draws_new_inputs_for_each_job(shell):
    prove(shell, "--jobs 2 -o run", "cz.dense(log_size=5, partitions=3)")
    assert len({proof.public[0] for proof in shell.user_ns["run"].proofs}) == 6


def test_a_flag_wins_over_config_and_that_over_the_preset(shell):
    shell.run_line_magic("config", "ProverMagics.concurrency = 3")
    shell.run_line_magic("config", "ProverMagics.lock = 'none'")
    line = (
        "--key circuit.zkey --backend cpu --preset phase10 --lock coarse --host-memory 1GiB -o run"
    )
    card = prove(shell, line + " --jobs 3")["text/plain"]
    expected = cz.Tuning(preset="phase10", concurrency=3, lock="coarse", host_memory=1 << 30)
    assert shell.user_ns["run"].tuning == expected
    assert "no effect on the CPU backend: prestage, residency, host_stages" in card
    assert "proofs/s; held" in card and "bottleneck" in card
    prove(shell, f"--key circuit.zkey -o run {expected.flags()}")
    assert shell.user_ns["run"].tuning == expected


def test_a_failed_job_leaves_the_others_bound(shell):
    with pytest.raises(UsageError, match=r"1 of 3 jobs failed.*\njob 2 \(absent.wtns\)"):
        prove(shell, body='["witness.wtns", "absent.wtns", "witness.wtns"]')
    assert len(shell.user_ns["run"].proofs) == 2 and not shell.user_ns["run"].verified


def test_tune(shell, monkeypatch):
    monkeypatch.setattr("cuzk_nb.tuner._changes", lambda _: [("gpu_workers", 1)])
    table = prove(shell, "--key circuit.zkey --jobs 2 --tune 60 -o result")["text/plain"]
    assert "proofs/s" in table and f"best: {shell.user_ns['result'].best.flags()}" in table


def test_the_best_flags_hold_against_a_default(shell, monkeypatch):
    monkeypatch.setattr("cuzk_nb.tuner._changes", lambda _: [("gpu_workers", 1)])
    shell.run_line_magic("config", "ProverMagics.lock = 'none'")
    table = prove(shell, "--key circuit.zkey --lock narrow --tune 60 -o result")["text/plain"]
    prove(shell, f"--key circuit.zkey {table.partition('best: ')[2]} -o run")
    assert shell.user_ns["run"].tuning == shell.user_ns["result"].best


def test_a_search_without_time_names_no_best(shell):
    table = prove(shell, "--key circuit.zkey --tune 1e-9")["text/plain"]
    assert "nothing was compared" in table and not re.search("nan|inf|best", table)


def test_an_interrupted_search_keeps_its_measurements(shell, monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("cuzk_nb.tuner._Search.challenge", interrupted)
    with capture_output() as captured, pytest.raises(KeyboardInterrupt):
        shell.run_cell_magic("prove", "--key circuit.zkey --tune -o result", '"witness.wtns"')
    assert [row["runs"] for row in shell.user_ns["result"].table] == [3]
    assert "proofs/s" in captured.outputs[-1].data["text/plain"]


def test_a_misspelt_flag_gets_a_suggestion(shell):
    with pytest.raises(UsageError, match=r"--gpu_workers 2; did you mean --gpu-workers\?"):
        prove(shell, "--key circuit.zkey --gpu_workers 2")


def test_gpu_timeline_compares_saves_and_loads(shell):
    name = "<script>x</script> {{ 7 * 191 }}"
    prove(shell, "--key circuit.zkey --jobs 2 -o before", f"cz.Job('witness.wtns', name={name!r})")
    prove(shell, "--key circuit.zkey --jobs 2 -o after --lock coarse")
    view = shown(shell.run_line_magic, "gpu_timeline", 'before after --save "my run.json"')
    assert re.search(r"(?ms)^ +before +after$.*msm_h_ms", view["text/plain"])
    view = shown(shell.run_line_magic, "gpu_timeline", '"my run.json" -o loaded --save page.html')
    assert "Recorded (my run.json)" in view["text/plain"]
    assert shell.user_ns["loaded"].spans[-1].job.startswith(name)
    assert "<script>x" not in Path("page.html").read_text()


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("%%prove --gpu", ["--gpu-workers"]),
        ("%%prove --key k --lock n", ["narrow", "none"]),
        ("%%prove --backend c", ["cpu", "cuda"]),
        ("%gpu_timeline --l", ["--live"]),
    ],
)
def test_flags_complete(shell, typed, expected):
    with provisionalcompleter():
        found = list(shell.Completer.completions(typed, len(typed)))
    lines = sorted(typed[: item.start] + item.text for item in found)
    words = [line.split()[-1] for line in lines]
    if IPython.version_info < (8, 6):  # It adds its own suggestions to ours.
        words = [word for word in words if word in expected]
    assert words == expected


def test_help_lists_every_knob(shell):
    text = shell.find_cell_magic("prove").__doc__
    assert all(flag(name) in text for name in KNOBS) and "--widgets" in text


def test_live_in_a_terminal_blocks_and_reports(shell):
    view = shown(shell.run_line_magic, "gpu_timeline", "--live --seconds 0.35 --save t.json -o t")
    assert "Mean utilisation:" in view["text/plain"]
    assert len(cz.load_timeline("t.json").samples) == len(shell.user_ns["t"].samples) > 0
    with pytest.raises(UsageError, match="needs a notebook"):
        prove(shell, "--key circuit.zkey --widgets")


def test_a_recorded_run_says_that_it_is_one(shell):
    text = shown(shell.run_line_magic, "gpu_timeline", "recorded:per-batch")["text/plain"]
    assert text.startswith("Recorded (per-batch") and "H100" in text and "Per-batch syncs" in text
    with pytest.raises(UsageError, match="expected one of recorded:fast"):
        shell.run_line_magic("gpu_timeline", "recorded:slow")


@pytest.mark.parametrize(
    ("cell", "pattern"),
    [
        (
            "key = cz.load_key('none.zkey')",
            r"in <module>, line 1: key = cz.load_key.*\nInputError: none",
        ),
        (
            "@cz.circuit\ndef f(x: cz.Private):\n    return 1 if x else 2",
            r"in f, line 3: return 1 if x.*\nCircuitError: ",
        ),
        (
            "%%prove --key circuit.zkey\nimport signal\nsignal.raise_signal(2)",
            r"in <module>, line \d: signal.raise.*\nKeyboardInterrupt\n",
        ),
        (
            "import signal\n@cz.circuit\ndef f(x: cz.Private):\n    signal.raise_signal(2)",
            r"in f, line 4: signal.raise.*\nKeyboardInterrupt\n",
        ),
    ],
)
def test_an_error_in_a_cell_shows_the_users_line_and_its_message(shell, capsys, cell, pattern):
    assert not shell.run_cell(cell).success
    output = capsys.readouterr().out
    assert re.match(pattern, output) and len(output.splitlines()) == 2


def test_an_interrupt_shows_none_of_our_frames_and_other_interrupts_stay_as_they_were(
    shell, capsys, monkeypatch
):
    # A function of this file would count as the user's line.
    def interrupt(*_):
        raise KeyboardInterrupt

    interrupt.__code__ = interrupt.__code__.replace(co_filename=setup_cache.__file__)
    monkeypatch.setattr(setup_cache, "generate_key", interrupt)
    shell.run_cell(CUBE)
    shell.run_cell("cz.setup(cube)")
    assert capsys.readouterr().out == "in <module>, line 1: cz.setup(cube)\nKeyboardInterrupt\n"
    shell.run_cell("%%prove\ncube(3, 35)")
    assert capsys.readouterr().out == "KeyboardInterrupt\n"
    assert not shell.run_cell("raise KeyboardInterrupt").success
    assert "Traceback" in capsys.readouterr().out


def test_looking_for_a_jobs_circuit_does_not_use_up_its_iterator(shell):
    prove(shell, body='cz.Job(path for path in ["witness.wtns"] * 2)')
    assert len(shell.user_ns["run"].proofs) == 2
