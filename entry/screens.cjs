// The thread in which a gateway emulates terminals.
require("./load.cjs")("screens").serveScreens();
