/* What the C tests share. */
#pragma once
#include <sctp_btl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(claim) ((claim) ? (void)0 : fail(__FILE__, __LINE__, #claim))
#define OK(call) CHECK((call) >= 0)
#define FAILS(call, code, words) CHECK((call) == SCTP_BTL_ERR_##code && strstr(sctp_btl_last_error(), words))

_Noreturn void fail(const char *file, int line, const char *claim);

/* "carrier=tcp" or "carrier=sctp". */
extern const char *carrier;

/* Two transports that are each other's peers. */
typedef struct {
    sctp_btl_t *a, *b;
    sctp_btl_peer_t to_b, to_a;
} pair_t;

sctp_btl_options_t options_for(uint32_t rank, uint64_t flags);
/* `parameter` may be null. */
sctp_btl_t *start(uint32_t rank, uint64_t flags, const char *parameter);
sctp_btl_peer_t meet(sctp_btl_t *transport, sctp_btl_t *other);
/* Both have a background thread. */
pair_t start_pair(const char *parameter);
void close_pair(pair_t pair);
/* Skips events of other kinds. */
sctp_btl_event_t await(sctp_btl_t *transport, uint32_t kind);
sctp_btl_status_t status_of(sctp_btl_t *transport, sctp_btl_peer_t peer);
bool holds(sctp_btl_event_t event, const char *text);

void test_bad_options(void), test_bad_handles(void), test_struct_sizes(void), test_log(void);
void test_messages(void), test_back_pressure(void), test_in_place(void), test_failed_sends(void);
void test_one_sided(void), test_descriptor(void), test_join(void), test_wake_and_close(void);
void test_resets(void);
