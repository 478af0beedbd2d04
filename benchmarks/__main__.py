"""Run the cases beside the peers, and write the tables of docs/performance.md."""

import argparse
import json
import math
import re
import sys
import warnings
from pathlib import Path
from typing import Any

from benchmarks import interfaces, tables
from benchmarks.cases import TABLES
from benchmarks.cliffs import CLIFFS
from benchmarks.extremes import EXTREMES
from benchmarks.measure import measure
from benchmarks.tuning import TUNING

STORE = Path(__file__).parent / "results" / "latest.json"
PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
# A peer is stopped once it is this far behind the fastest one, and has had the case's `patience`.
_BEHIND = 1.1


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="run only the cases whose table or name matches")
    parser.add_argument("--quick", action="store_true", help="a few short cases, in under two minutes")
    parser.add_argument("--reuse-peers", action="store_true", help="take the peers' last times on this machine")
    parser.add_argument("--no-check", action="store_true", help="skip the float64 check, while tuning")
    parser.add_argument("--write", action="store_true", help="write the page from the last results, and run nothing")
    options = parser.parse_args()
    stored = json.loads(STORE.read_text()) if STORE.exists() else {}
    if not options.write:
        _run(options, stored)
        _run_measured_here(options, stored)
        _run_interfaces(options, stored)
    if options.write or not (options.pattern or options.quick or options.reuse_peers or options.no_check):
        _write_page(stored)


def _run(options: argparse.Namespace, stored: dict[str, tables.Results]) -> None:
    for title, cases in TABLES.items():
        ran: tables.Results = {}
        for position, case in enumerate(cases):
            if not re.search(options.pattern, f"{title}: {case.label}") or (options.quick and not case.quick):
                continue
            earlier = stored.setdefault(title, {}).get(case.label, {}) if options.reuse_peers else {}
            results = {tables.OURS: measure(title, position, tables.OURS, None, not options.no_check)}
            for peer in case.peers:
                best = tables.fastest_peer(results, "fit")[1]
                patience = None if math.isnan(best) else max(_BEHIND * best, case.patience)
                results[peer] = earlier.get(peer) or measure(title, position, peer, patience, not options.no_check)
            ran[case.label] = stored.setdefault(title, {})[case.label] = results
            _save(stored)
            print(f"{case.label}: {tables.ratio(results, 'fit'):.1f}x", file=sys.stderr)
        if ran:
            print(tables.summary(title, ran), tables.details(title, ran), sep="\n")


def _run_measured_here(options: argparse.Namespace, stored: dict[str, Any]) -> None:
    """The tables that need no process for each library. With `--reuse-peers`, widemargin stands in for slow peers."""
    for title, (header, rows) in (TUNING | EXTREMES | CLIFFS).items():
        if re.search(options.pattern, title) and not options.quick:
            try:
                with warnings.catch_warnings(action="ignore", category=FutureWarning):
                    print(text := f"### {title}\n\n" + tables.table(header, list(rows(not options.reuse_peers))))
            except FileNotFoundError:
                print(f"{title}: skipped, its data is missing", file=sys.stderr)
                continue
            if not options.reuse_peers:
                stored[title] = text
                _save(stored)


def _run_interfaces(options: argparse.Namespace, stored: dict[str, Any]) -> None:
    for title in interfaces.INTERFACES:
        if re.search(options.pattern, title) and not options.quick:
            stored[title] = interfaces.run(title)
            print(stored[title])
            _save(stored)


def _save(stored: dict[str, Any]) -> None:
    STORE.parent.mkdir(exist_ok=True)
    STORE.write_text(json.dumps(stored, indent=1))


def _write_page(stored: dict[str, Any]) -> None:
    current = {
        title: {case.label: stored[title][case.label] for case in cases if case.label in stored[title]}
        for title, cases in TABLES.items()
        if title in stored
    }
    page = PAGE.read_text(encoding="utf-8")
    sections = {
        "summary": [tables.summary(title, cases) for title, cases in current.items()],
        "tuning": [stored[title] for title in TUNING if title in stored],
        "cliffs": [stored[title] for title in CLIFFS if title in stored],
        "extremes": [stored[title] for title in EXTREMES if title in stored],
        "interfaces": [stored[title] for title in interfaces.INTERFACES if title in stored],
        "details": [tables.details(title, cases) for title, cases in current.items()],
    }
    for name, parts in sections.items():
        if parts:  # A section that was not run here keeps its figures.
            page = tables.between_markers(page, name, "\n".join(parts))
    PAGE.write_text(page, encoding="utf-8")


if __name__ == "__main__":
    main()
