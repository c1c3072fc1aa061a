// Runs the scenario of ../../test_other_clients.py with franz-go: ADDRESS TOPIC.
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

const recordsPerKind = 20

var ctx = context.Background()

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func connect(options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(os.Args[1]))...)
	check(err)
	return client
}

func send(client *kgo.Client, topic, kind string) {
	var records []*kgo.Record
	for number := range recordsPerKind {
		value := fmt.Appendf(nil, "%s %d", kind, number)
		records = append(records, &kgo.Record{Topic: topic, Key: value, Value: value})
	}
	check(client.ProduceSync(ctx, records...).FirstErr())
}

func main() {
	topic := os.Args[2]
	admin := kadm.NewClient(connect())
	defer admin.Close()
	_, err := admin.CreateTopic(ctx, 3, -1, nil, topic)
	check(err)

	transactional := connect(kgo.TransactionalID(topic))
	defer transactional.Close()
	for kind, outcome := range map[string]kgo.TransactionEndTry{"aborted": kgo.TryAbort, "committed": kgo.TryCommit} {
		check(transactional.BeginTransaction())
		send(transactional, topic, kind)
		check(transactional.EndTransaction(ctx, outcome))
	}

	codecs := map[string]kgo.CompressionCodec{
		"none":   kgo.NoCompression(),
		"gzip":   kgo.GzipCompression(),
		"snappy": kgo.SnappyCompression(),
		"lz4":    kgo.Lz4Compression(),
		"zstd":   kgo.ZstdCompression(),
	}
	for name, codec := range codecs {
		producer := connect(kgo.ProducerBatchCompression(codec))
		send(producer, topic, name)
		producer.Close()
	}

	member := connect(kgo.ConsumerGroup(topic), kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	defer member.Close()
	for unread := recordsPerKind * (len(codecs) + 1); unread > 0; {
		fetches := member.PollFetches(ctx)
		check(fetches.Err())
		for _, record := range fetches.Records() {
			fmt.Println(string(record.Value))
			unread--
		}
	}
	check(member.CommitUncommittedOffsets(ctx))
}
