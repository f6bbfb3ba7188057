"""Events: reading ROOT files and arrays, expressions, samples and friend trees."""
