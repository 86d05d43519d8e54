"""What every part needs: diagnostics, limits, options, output, the cache and workers."""
