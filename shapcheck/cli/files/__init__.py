"""A file that is damaged, or past one of these limits, gets a one-line error and exit code 2.

File - Limit:
    A model: 1,024 MB, 1,000,000 features and 10,000 outputs.
    A table: 1,024 MB, 100,000,000 cells and 100,000 columns.
    A workbook: Also 256 MB when unpacked, and 5,000,000 cells in a sheet.

A model, a workbook or a Parquet file is first read in a worker process, so a library that crashes
on it does no harm. The worker gets 15 seconds of processor time and 1,024 MB of memory, plus 2
seconds and 100 MB for each megabyte of the file. A workbook counts with its unpacked size, and a
Parquet file with at least one byte for each cell. The memory cap needs Linux. On Windows, the time
limit is four times those seconds on the clock.

Implementation:

This package loads the files of `shapcheck audit`: models, rows and stored values.
"""
