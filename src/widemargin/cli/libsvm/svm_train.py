"""`widemargin svm-train`."""

from pathlib import Path

from widemargin.cli.libsvm.flags import Words, read_flags

_ARITY = dict.fromkeys("stdgrcnpmehbwv", 1) | {"q": 0}


def svm_train(words: Words) -> None:
    """Train a LIBSVM model, as svm-train does.

    \b
    widemargin svm-train [flags] DATA [MODEL]
      -s TYPE     0 C-SVC, 1 nu-SVC, 2 one-class, 3 epsilon-SVR, 4 nu-SVR (0)
      -t KERNEL   0 linear, 1 poly, 2 rbf, 3 sigmoid, 4 precomputed (2)
      -d DEGREE (3), -g GAMMA (1 / the largest index), -r COEF0 (0)
      -c C (1), -n NU (0.5), -p EPSILON (0.1)
      -wLABEL X   multiply C by X for one class
      -b 0|1      calibrate probabilities (0)
      -v FOLDS    cross-validate, and write no model
      -e TOL      the stopping tolerance (0.001)
      -m MB       the kernel cache (up to a quarter of the memory)
      -h 0|1      shrinking (1)
      -q          print only the cross-validation result
    """
    flags = read_flags(words, _ARITY, "DATA [MODEL]")
    data, model_file = [*flags.files, f"{Path(flags.files[0]).name}.model"][:2]

    from widemargin.cli.libsvm.training import Training
    from widemargin.io.files import check_writable
    from widemargin.io.libsvm.text_model import write_text_model
    from widemargin.tables.target import naming_classes

    n_folds = flags.choice("v", 0, range(2, 2**31)) if "v" in flags.values else None
    if n_folds is None:
        check_writable(model_file, data)
    training = Training(flags, data)
    with naming_classes(training.labels.tolist()):
        if n_folds is not None:
            print(training.cross_validation_result(n_folds))
            return
        model = training.fit()
    write_text_model(model, model_file)
    if "q" not in flags.values:
        print("\n".join(training.describe(model)))
