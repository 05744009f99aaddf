// A circular list whose nodes live inside its items.
#pragma once

#include "util.h"

struct node {
  struct node *previous, *next;
};

#define EMPTY_LIST(head) {&(head), &(head)}

// The item at hand may be removed or freed in the body.
#define FOR_EACH(item, head, type, member) \
  for (struct node *at_ = (head)->next, *after_ = at_->next; at_ != (head); at_ = after_, after_ = at_->next) \
    for (type *item = OWNER(at_, type, member); item; item = NULL)

static inline void list_init(struct node *node) { node->previous = node->next = node; }

// True of a head with no items, and of a node in no list.
static inline bool list_empty(const struct node *node) { return node->next == node; }

static inline void list_append(struct node *head, struct node *node) {
  *node = (struct node){.previous = head->previous, .next = head};
  head->previous->next = node;
  head->previous = node;
}

static inline void list_remove(struct node *node) {
  node->previous->next = node->next;
  node->next->previous = node->previous;
  list_init(node);
}
