"""The commands of `reelrank-train`. PyTorch takes seconds to import, so only those that fit import it."""

import json
import time
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer
from msgspec.structs import replace
from rich.console import Console

from reelrank.archive.erasures import read_erasures
from reelrank.engine.engine import Engine
from reelrank.errors import ConfigError
from reelrank.options import DEFAULT_HOME, Device, Home, Models
from reelrank.registry import Registry
from reelrank_training.data.commands import demo_data, download
from reelrank_training.data.feedback import labelled_rows
from reelrank_training.data.files import absolute
from reelrank_training.data.load import load
from reelrank_training.data.sources import Sources
from reelrank_training.data.summary import remarks, schema_table, show_dry_run
from reelrank_training.recipe import ModelKind, Recipe
from reelrank_training.retrain.command import retrain
from reelrank_training.retrain.entries import without_erased
from reelrank_training.retrain.fingerprint import DataFingerprint
from reelrank_training.retrain.source_changes import change_times

app = typer.Typer(
    help="Fit and evaluate reelrank's models.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    add_completion=False,
)

app.command()(download)
app.command()(demo_data)
app.command()(retrain)

TEXT_MODEL_HINT = (
    "Search and similar items can also go by what descriptions mean: pip install 'reelrank[text]', "
    "and add --text-model Xenova/all-MiniLM-L6-v2"
)

# An argument of its own, because a list would split its variable at every space.
More = Annotated[list[str] | None, typer.Argument(help="Further parts of the same log.", show_default=False)]


def _log(first: str, more: list[str] | None) -> str | tuple[str, ...]:
    return tuple(map(absolute, [first, *more])) if more else absolute(first)


@app.command()
def fit(
    data: Annotated[
        str | None,
        typer.Argument(
            envvar="REELRANK_DATA",
            help="The log: a file, folder, zip, glob, s3:// URL or postgresql://user@host/db#table. "
            "Without one, --items is enough to start.",
            show_default=False,
        ),
    ] = None,
    more: More = None,
    items: Annotated[
        str | None, typer.Option(envvar="REELRANK_ITEMS", help="A table of item features.")
    ] = None,
    users: Annotated[
        str | None, typer.Option(envvar="REELRANK_USERS", help="A table of user features.")
    ] = None,
    model: Annotated[
        ModelKind | None,
        typer.Option(envvar="REELRANK_MODEL", help="The click model.", show_default="deepfm"),
    ] = None,
    click_threshold: Annotated[
        float | None,
        typer.Option(
            envvar="REELRANK_CLICK_THRESHOLD", help="The lowest rating that is a click.", show_default="4"
        ),
    ] = None,
    text_model: Annotated[
        str | None,
        typer.Option(
            envvar="REELRANK_TEXT_MODEL",
            help="A sentence encoder in ONNX form, for search and similar items: a name on the Hugging Face "
            "hub, or a folder.",
        ),
    ] = None,
    config: Annotated[
        Path | None, typer.Option(envvar="REELRANK_CONFIG", help="A TOML file with data and model tables.")
    ] = None,
    seed: Annotated[
        int,
        typer.Option(
            envvar="REELRANK_SEED", min=0, max=2**32 - 1, help="The same seed gives the same model."
        ),
    ] = 0,
    device: Device = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only show how the data is read. Writes nothing.")
    ] = False,
    home: Home = DEFAULT_HOME,
    models: Models = None,
) -> None:
    """Train, validate and export a model, and make it the active version."""
    if data is None and (items is None or click_threshold is not None):
        raise typer.BadParameter(
            "name the log; or, to start without one, pass --items and no threshold", param_hint="DATA"
        )
    sources = Sources(
        _log(data, more) if data else (),
        items and absolute(items),
        users and absolute(users),
        click_threshold,
    )
    if dry_run and not config:
        show_dry_run(sources)
        return
    from reelrank_training.config import Config
    from reelrank_training.pipeline import assist, build_bundle
    from reelrank_training.terminal import print_validation, progress_bars
    from reelrank_training.train.process_group import join_process_group

    settings = Config.read(config) if config else Config()
    sources = replace(sources, overrides=settings.data, events=settings.events)
    if dry_run:
        show_dry_run(sources)
        return
    options = asdict(settings.model) | {"kind": model or settings.model.kind}
    if name := text_model or settings.model.text_model:
        # A retrain may start in another folder. The config's paths start from its own.
        folder = (config.parent if config and not text_model else Path()) / Path(name).expanduser()
        options["text_model"] = str(folder.absolute()) if folder.is_dir() else name
    recipe = Recipe(sources, options, seed)
    console, registry = Console(markup=False, highlight=False), Registry.at(home, models)
    with join_process_group(settings.model.device) as group:
        as_of = time.time()
        dataset = without_erased(load(sources), read_erasures(registry))
        if not group.leads:
            assist(dataset, recipe, group)
            return
        console.print(schema_table(dataset))
        console.print(*remarks(dataset), sep="\n", soft_wrap=True)
        with registry.staging() as directory:
            with progress_bars(console) as on_round:
                manifest = build_bundle(dataset, recipe, directory, as_of, on_round, group)
            DataFingerprint.of(dataset, recipe).write(directory)
            registry.publish(directory)
    change_times(registry, dataset, sources)
    registry.promote(manifest.version, reason="A new fit.")
    print_validation(console, manifest)
    if not name and any(feature.kind == "text" for feature in dataset.schema.on("item")):
        console.print(TEXT_MODEL_HINT, soft_wrap=True)
    console.print(f"Version {manifest.version} is active.")


@app.command()
def evaluate(
    test: Annotated[str, typer.Argument(envvar="REELRANK_TEST", help="Rows that the model has not seen.")],
    more: More = None,
    version: Annotated[
        str | None,
        typer.Option(envvar="REELRANK_VERSION", help="The version to score.", show_default="the active one"),
    ] = None,
    replay: Annotated[
        bool, typer.Option("--replay", help="Replay the rows in the order of time, beside the simple rules.")
    ] = False,
    items: Annotated[
        str | None, typer.Option(help="With --replay: a table of the items that first appear in these rows.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", envvar="REELRANK_JSON", help="Print JSON.")] = False,
    home: Home = DEFAULT_HOME,
    models: Models = None,
) -> None:
    """Score a version on a file with the serving code, beside most-liked."""
    from reelrank_training.evaluate import frozen, live
    from reelrank_training.terminal import metrics_table, print_replay

    registry = Registry.at(home, models)
    with registry.fetched(version or registry.active()) as directory:
        engine = Engine(directory)
    if replay and not engine.schema.timed:
        raise ConfigError("--replay needs times, and this version was fitted on a log without them")
    if items and not replay:
        raise ConfigError("--items is only read with --replay")
    sources = replace(
        Recipe.of(engine.manifest).sources, data=_log(test, more), items=items and absolute(items), users=None
    )
    dataset = load(sources, engine.schema)
    notes = list(dataset.notes)
    if trained := DataFingerprint.read(registry, engine.version).count_among(dataset.interactions):
        notes.append(
            f"warning: the model was trained on {trained:,} of these {len(dataset.interactions):,} rows, "
            "so the figures flatter it; evaluate on rows that it has not seen"
        )
    rows = dataset.interactions
    if repeats := frozen.has_repeats(engine, rows):
        notes.append('users take items again, so rankings are measured with "exclude_seen": false')
    for note in notes:
        typer.echo(note, err=True)
    if replay:
        metrics = live.replay(engine, rows, repeats, new_items=live.item_states(dataset)).metrics()
    else:
        metrics = frozen.score(
            engine, rows.filter(labelled_rows(rows, engine.schema)), repeats=repeats
        ).metrics()
    if as_json:
        print(json.dumps({"version": engine.version, "trained_rows": trained, **metrics}, indent=2))
    elif replay:
        print_replay(
            Console(markup=False, highlight=False), f"Version {engine.version}, in live time", metrics
        )
    else:
        Console().print(metrics_table(f"Version {engine.version}", metrics))
