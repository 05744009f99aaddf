// The shared supervisor of one home's detached boxes. Only a keeper starts it.
require("../dist/networking.cjs").superviseHome(process.argv[2]);
