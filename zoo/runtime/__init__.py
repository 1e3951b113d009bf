"""The process and its resources: devices, threads, ranks and progress reports."""
