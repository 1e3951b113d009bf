"""Readers and writers of gauge configuration files."""

from wilsonzoo.formats.common import FORMATS, GaugeFile
from wilsonzoo.formats.detect import is_gauge_file, read_file
from wilsonzoo.formats.ildg import write_ildg
from wilsonzoo.formats.nersc import read_nersc_header, write_nersc

__all__ = ["FORMATS", "GaugeFile", "is_gauge_file", "read_file", "read_nersc_header", "write_ildg", "write_nersc"]
