// The shared supervisor of one home's detached boxes. Only a keeper starts it.
require("./load.cjs")("supervising").superviseHome(process.argv[2]);
