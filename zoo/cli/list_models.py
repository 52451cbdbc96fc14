"""List the models that --model accepts by name."""

import argparse

from zoo.pretrained.catalogue import CATALOGUE


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """This verb has no flags of its own."""


def run(arguments: argparse.Namespace) -> None:
    width = max(map(len, CATALOGUE))
    for name, (licence, about) in CATALOGUE.items():
        print(f"{name:{width}}  {about} (licence: {licence})")
