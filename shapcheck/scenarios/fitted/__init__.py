"""Small models that their libraries fit, with the options and the data that users bring."""
