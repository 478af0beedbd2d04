"""`svm-train`, `svm-predict` and `svm-scale`, with LIBSVM's flags and output."""
