"""Reading, checking and compiling LaTeX. Only `build` needs TeX."""
