"""The error that ends a survey."""


class SurveyError(Exception):
    """The survey itself cannot go on. A server that fails is a result, and not this."""
