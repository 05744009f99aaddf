// The keeper on an SSH host. One process, the relay, owns the terminals and outlives every link. Each link has a
// bridge, which joins its stdin and stdout to the relay's socket, and starts the relay if there is none.
#pragma once

// `name` tells this relay from others in the folder. It has no release in it, so any bridge finds any relay.
int bridge_to_relay(const char *folder, const char *name);

// Returns a connection to the relay of that name in the working folder.
int relay_reach(const char *name);
