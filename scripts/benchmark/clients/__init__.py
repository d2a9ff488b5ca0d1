"""The programs that are measured. All but `episem_calls` run in the peers' environment, which has no episem."""
