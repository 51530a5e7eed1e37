"""The command line: parse options, call one workflow and show its result."""
