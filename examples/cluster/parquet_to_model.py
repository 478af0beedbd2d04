"""From a folder of Parquet parts to a saved model, without any one machine holding the table.

    python parquet_to_model.py parts/ --target label -o model.wm [--kernel rbf] [--address tcp://scheduler:8786]

The other columns must be numeric, and on similar scales. With no address it starts a cluster on this machine.
"""

import argparse

import dask.dataframe as dd
from dask.distributed import Client

import widemargin


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", help="a path that every worker can read")
    parser.add_argument("--target", required=True, help="the column of class labels")
    parser.add_argument("--kernel", default="linear")
    parser.add_argument("--address", help="of a Dask scheduler")
    parser.add_argument("-o", "--output", default="model.wm")
    options = parser.parse_args()

    local = {} if options.address else {"dashboard_address": None}
    with Client(options.address, **local):
        table = dd.read_parquet(options.folder)
        X, y = table.drop(columns=options.target), table[options.target]
        model = widemargin.LinearSVC() if options.kernel == "linear" else widemargin.SVC(kernel=options.kernel)
        model.fit(X, y)
    widemargin.save(model, options.output)
    print(f"Saved {options.output}: {model.report_.status}, with a relative gap of {model.report_.gap:.1g}.")


if __name__ == "__main__":  # Worker processes import this file.
    main()
