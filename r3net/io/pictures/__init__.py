"""Reads ordinary pictures, arrays and masks, without GDAL."""
