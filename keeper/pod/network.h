// What a box's network needs in a Pod, whose network namespace is not the keeper's to arrange.
#pragma once

// Under its own filter the keeper can neither make a socket nor bind one, so this comes first.
void pod_network_open(void);
