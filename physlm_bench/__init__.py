"""The knowledge probes of Physics of Language Models, Part 3."""

# lm-eval's import hook loads this package whenever Python starts, so it imports nothing until a name is used.
__version__ = "0.1.0"
__all__ = ["ProbeCallback", "Run", "evaluate", "load_run", "measure_capacity"]

TYPE_CHECKING = False
if TYPE_CHECKING:
    from physlm_bench.evaluation import evaluate
    from physlm_bench.integrations.trainer import ProbeCallback
    from physlm_bench.lab.measures.capacity import measure_capacity
    from physlm_bench.results.loading import load_run
    from physlm_bench.results.run import Run
else:

    def __getattr__(name: str) -> object:
        from importlib import import_module

        homes = (
            "integrations.trainer",
            "results.run",
            "evaluation",
            "results.loading",
            "lab.measures.capacity",
        )
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{homes[__all__.index(name)]}"), name)
