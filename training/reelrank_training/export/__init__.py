"""From fitted models to the files of a bundle."""
