"""Train on A's stays ending in 0 to 6, calibrate on 7 and 8, test on 9, and shift to B."""

from dataclasses import replace
from functools import partial

import click
import numpy as np
from scipy.special import softmax

from benchmarks.cma_paper.budget import logits_of, trained
from benchmarks.cma_paper.continual import trained_memory, while_learning
from benchmarks.cma_paper.inputs import PaperInputs
from benchmarks.cma_paper.networks import Cma, Lstm, Transformer
from benchmarks.cma_paper.tables import Method, Scored, print_tables
from benchmarks.model_data import classes_of, ending_in, hospital, stays_of
from coverwatch.conformal.scores import normalised_distance
from coverwatch.model.folder import Model
from coverwatch.model.stays import embed, stack


@click.command(help=__doc__)
@click.option("--epochs", default=6, show_default=True, help="For every model.")
@click.option("--shifted", default=5_000, show_default=True, help="How many of B's stays, from its last.")
@click.option("--seed", default=0, show_default=True)
def main(epochs: int, shifted: int, seed: int) -> None:
    shipped, a = Model.load(), hospital("A")
    training, *parts = (stays_of(ending_in(digits, a), shipped) for digits in ("0-6", "78", "9"))
    parts.append(stays_of(hospital("B"), shipped)[-shifted:])
    inputs = PaperInputs(stack(training).values, shipped.variables)
    fit = partial(trained, inputs=inputs, stays=training, epochs=epochs, seed=seed)

    def method(scores) -> Method:
        return Method(*map(Scored, scores, map(classes_of, parts)))

    def softmax_scores(*networks) -> Method:
        def chances(part):
            return np.mean(
                [softmax(logits_of(network, inputs, part), axis=1) for network in networks], axis=0
            )

        return method(-np.log(chances(part)) for part in parts)

    def static(cma: Cma) -> Method:
        return method(-logits_of(cma, inputs, part) for part in parts)

    def learning(cma: Cma, frozen: Method, counts: float | None = None, held: tuple[str, ...] = ()) -> Method:
        memory = trained_memory(cma, inputs, training)
        if counts is not None:
            memory = replace(memory, counts=np.full_like(memory.counts, counts))
        return method(
            [
                frozen.calibration.scores,
                *(while_learning(cma, inputs, memory, part, held) for part in parts[1:]),
            ]
        )

    lstms = [fit(Lstm, seed=5 * seed + member) for member in range(5)]
    cma, dot = fit(Cma), fit(partial(Cma, dot=True))
    frozen, base = static(cma), static(dot)
    full = learning(cma, frozen)
    own = [
        shipped.memory.read(embed(shipped.features, shipped.encoder, part)).distances for part in parts[1:]
    ]
    calibration = Scored(normalised_distance(shipped.calibration.distances), shipped.calibration.classes)
    methods = {
        "LSTM-CP": softmax_scores(lstms[0]),
        "Transformer-CP": softmax_scores(fit(Transformer)),
        "Deep ensemble": softmax_scores(*lstms),
        "Prototypical network": softmax_scores(fit(partial(Cma, prototypes=1))),
        "CMA-static": frozen,
        "CMA": full,
        "CMA-static, by class": softmax_scores(cma)._replace(by_class=True),
        "Shipped model, frozen": Method(
            calibration,
            *map(Scored, map(normalised_distance, own), map(classes_of, parts[1:])),
            by_class=True,
        ),
    }
    ablations = {
        "CMA-base": base,
        "CMA-dot": learning(dot, base, held=("u", "v")),
        "CMA-uniform": learning(cma, frozen, counts=1, held=("counts",)),
        "CMA-static": frozen,
        "CMA": full,
        "CMA, counters from 0": learning(cma, frozen, counts=0),
    }
    print_tables(methods, ablations)


main()
