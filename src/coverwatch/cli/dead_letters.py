"""``coverwatch dead-letters``"""

from __future__ import annotations

import heapq
import json
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import TYPE_CHECKING, Any

import click

from coverwatch.cli.connection import kafka_options, load_settings, redis_options
from coverwatch.cli.operating import say, tabulate
from coverwatch.errors import CoverwatchError

if TYPE_CHECKING:
    from coverwatch.consumers.dead_letters import DeadLetters
    from coverwatch.schema.messages import DeadLetter

SHOWN = 20


@click.command("dead-letters")
@click.argument("ids", nargs=-1)
@click.option("--reason", default="", help="Only those whose reason has this text.")
@click.option("--resend", is_flag=True, help="Send them to the service again, unless that has been done.")
@click.option("--json", "as_json", is_flag=True, help="Print each as a line of JSON, with its patient data.")
@kafka_options
@redis_options
def dead_letters(ids: tuple[str, ...], reason: str, resend: bool, as_json: bool, **options: Any) -> None:
    """List the records that the service refused, or only those with these IDS.

    Once the cause is fixed, --resend sends them again. One that is refused again becomes a new dead letter.
    """
    if resend and as_json:
        raise click.UsageError("--json lists dead letters, so it does not go with --resend")
    with _opened(options) as store:
        letters = _chosen(store.read(), ids, reason)
        if resend:
            _resend(store, list(letters))
        elif as_json:
            for letter, resent in letters:
                click.echo(json.dumps(letter.model_dump(mode="json") | {"resent": resent}))
        else:
            _list(letters)


@contextmanager
def _opened(options: dict[str, Any]) -> Iterator[DeadLetters]:
    from coverwatch.consumers.attachment import reaching
    from coverwatch.consumers.dead_letters import DeadLetters

    settings = load_settings(**options)
    with reaching(settings.redis_address):
        yield DeadLetters(settings, settings.connect_redis())


def _chosen(
    letters: Iterable[tuple[DeadLetter, bool]], ids: tuple[str, ...], reason: str
) -> Iterator[tuple[DeadLetter, bool]]:
    missing = set(ids)
    for letter, resent in letters:
        missing.discard(letter.id)
        if (not ids or letter.id in ids) and reason.casefold() in letter.reason.casefold():
            yield letter, resent
    if missing:
        raise CoverwatchError(f"there is no dead letter {min(missing)!r}")


def _list(letters: Iterable[tuple[DeadLetter, bool]]) -> None:
    reasons: Counter[str] = Counter()
    newest: list[tuple[datetime, str, str]] = []
    done = 0
    for letter, resent in letters:
        done += resent
        if not resent:
            reasons[letter.reason] += 1
            heapq.heappush(newest, (letter.time, letter.id, letter.reason))
            if len(newest) > SHOWN:
                heapq.heappop(newest)
    say(f"Dead letters waiting: {reasons.total():,}. Already sent again: {done:,}.")
    rows = [[reason, f"{count:,}"] for reason, count in reasons.most_common()]
    tabulate("By reason", ["Reason", "Letters"], rows, 1, SHOWN)
    if newest:
        click.echo()
        say("The newest (--json gives them all)", "bold")
    for time, id_, reason in sorted(newest, reverse=True):
        say(f"{time:%Y-%m-%d %H:%M}  {id_}  {reason}")


def _resend(store: DeadLetters, letters: list[tuple[DeadLetter, bool]]) -> None:
    waiting = [letter for letter, resent in letters if not resent]
    whole = [letter for letter in waiting if store.can_resend(letter)]
    whole.sort(key=lambda letter: (letter.topic, letter.partition, letter.offset))
    sent = store.resend(whole)
    say(f"Sent again: {sent:,}. Sent before: {len(letters) - len(waiting) + len(whole) - sent:,}.")
    if skipped := len(waiting) - len(whole):
        say(f"Not sent, since the record is empty or too large: {skipped:,}.")
