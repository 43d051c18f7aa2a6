/* Two ranks exchange cards, and one sends the other a message.
 *
 *   cc hello.c $(pkg-config --cflags --libs sctp-btl)
 */
#include <sctp_btl.h>
#include <stdio.h>
#include <stdlib.h>

static int check(int result) {
    if (result < 0) {
        fprintf(stderr, "hello: %s\n", sctp_btl_last_error());
        exit(1);
    }
    return result;
}

static sctp_btl_t *start(uint32_t rank) {
    sctp_btl_options_t options = {.job = 7, .rank = rank, .key = "secret", .key_size = 6,
                                  .listen = "127.0.0.1:0", .flags = SCTP_BTL_BACKGROUND};
    sctp_btl_t *transport;
    check(sctp_btl_open(&options, sizeof options, &transport));
    return transport;
}

/* A card is one line of text, which any launcher can pass around. */
static sctp_btl_peer_t meet(sctp_btl_t *transport, sctp_btl_t *other) {
    char card[4096];
    sctp_btl_peer_t peer;
    check(sctp_btl_card(other, card, sizeof card));
    check(sctp_btl_add_peer(transport, card, &peer));
    return peer;
}

int main(void) {
    /* Each rank of job 7 would be a process of its own. */
    sctp_btl_t *alice = start(0), *bob = start(1);
    sctp_btl_peer_t to_bob = meet(alice, bob);
    sctp_btl_event_t event = {0};
    meet(bob, alice);

    /* Nobody polls alice, so her background thread dials and writes. */
    check(sctp_btl_send(alice, to_bob, 0, 42, "hello", 5, NULL));
    while (event.kind != SCTP_BTL_EVENT_MESSAGE)
        check(sctp_btl_poll(bob, &event, 1, sizeof event, -1));
    printf("rank %u says %.*s\n", (unsigned)event.rank, (int)event.size, (const char *)event.data);

    check(sctp_btl_close(alice, 5000));
    check(sctp_btl_close(bob, 5000));
    return 0;
}
