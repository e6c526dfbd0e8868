"""Reads maps by windows, with GDAL: files, URLs, sheets and vector layers."""
