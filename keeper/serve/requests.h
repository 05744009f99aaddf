// Checks each frame from a client against the connection's rights, and carries it out.
#pragma once

#include "connection.h"

void handle_request(struct connection *connection, struct frame *frame);
