"""`widemargin svm-predict`."""

from widemargin.cli.libsvm.flags import Words, read_flags


def svm_predict(words: Words) -> None:
    """Predict with a LIBSVM model, as svm-predict does.

    \b
    widemargin svm-predict [flags] DATA MODEL OUTPUT
      -b 0|1   write probabilities (0)
      -q       print nothing
    """
    flags = read_flags(words, {"b": 1, "q": 0}, "DATA MODEL OUTPUT")
    (data, model_file, output), probability = flags.files, flags.choice("b", 0, range(2))

    import numpy as np

    from widemargin.cli.libsvm.results import laplace_lines, probability_lines, regression_figures
    from widemargin.io.files import check_writable, replacing
    from widemargin.io.libsvm.data import read_libsvm_data
    from widemargin.io.libsvm.estimators import to_estimator, to_function
    from widemargin.io.libsvm.probabilities import libsvm_probabilities, one_class_probabilities
    from widemargin.io.libsvm.rows import features_for
    from widemargin.io.libsvm.text_model import read_text_model

    check_writable(output, data, model_file)
    model = read_text_model(model_file)
    if probability and not model.has_probabilities:
        raise ValueError(f"{model_file} does not support probability estimates. Train it with -b 1.")
    table, truth = read_libsvm_data(data)
    indices, features = features_for(model, table)
    results = []
    if model.has_probabilities and not probability:
        results.append("Model supports probability estimates, but disabled in prediction.")
    if probability and model.is_classifier:
        chances = libsvm_probabilities(to_function(model, indices), features)
        predicted = model.labels[chances.argmax(axis=1)]
        lines = [" ".join(["labels", *map(str, model.labels)]), *probability_lines(predicted, chances)]
    elif probability and model.svm_type == "one_class":
        scores = to_estimator(model, indices).decision_function(features)
        predicted, chances = np.where(scores >= 0, 1, -1), one_class_probabilities(model.prob_density_marks, scores)
        lines = ["label normal outlier", *probability_lines(predicted, chances)]
    else:
        predicted = to_estimator(model, indices).predict(features)
        lines = [f"{value:.17g}" for value in predicted.tolist()]
        if probability:
            results.append(laplace_lines(f"{model.probA[0]:g}"))
    with replacing(output) as stream:
        stream.write("\n".join([*lines, ""]).encode())
    if model.is_regressor:
        results += [f"{figure} (regression)" for figure in regression_figures(predicted, truth)]
    else:
        right = int(np.sum(predicted == truth))
        results.append(f"Accuracy = {right / len(truth) * 100:g}% ({right}/{len(truth)}) (classification)")
    if "q" not in flags.values:
        print("\n".join(results))
