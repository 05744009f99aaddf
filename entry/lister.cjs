// Lists a folder under review, for its baseline. Only the creation of a box starts it.
require("./load.cjs")("reviewing").listInBackground(process.argv[2], process.argv[3]);
