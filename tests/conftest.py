import os

import pytest

# Tests run two at a time on tiny models, where more threads only get in each other's way.
os.environ.setdefault("OMP_NUM_THREADS", "1")


# These take minutes. Started last, they would leave the other core idle.
_LONGEST = (
    *("tensor_parallel", "vanishing_machines", "worker_faults", "saw_commands", "run_folder", "submitted_job"),
    *("lost_nodes", "sweeps", "paper_models", "verify_command", "benchmark", "two_models_one_job", "compiled"),
    *("games_launch", "saw_ray_outages", "manual", "example"),
)


def pytest_configure(config):
    """Here and not in `addopts`, so that the GPU tests run without xdist."""
    if getattr(config.option, "dist", None) == "load":
        config.option.dist, config.option.loadscopereorder = "loadfile", False


def pytest_collection_modifyitems(items):
    places = {f"test_{name}": place for place, name in enumerate(_LONGEST)}
    items.sort(key=lambda item: places.get(item.path.stem, len(places)))


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a CUDA device")


@pytest.fixture(scope="session")
def qwen2_run(tmp_path_factory):
    """The finished run folder of the qwen2 conformance case, made once by `jobs.launch` on Ray and vLLM."""
    from filelock import FileLock
    from support import case_overrides, run_job, with_checks_cached

    base = tmp_path_factory.getbasetemp()
    shared = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    with FileLock(shared / "qwen2-run.lock"):
        if not (shared / "qwen2-run.txt").exists():
            settings = with_checks_cached(case_overrides("qwen2"), shared / "qwen2-cache")
            printed = run_job("launch", *settings, f"out={shared / 'qwen2-run'}")
            (shared / "qwen2-run.txt").write_text(printed)
    return shared / "qwen2-run"
