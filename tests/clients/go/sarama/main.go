// Runs the scenario of ../../test_other_clients.py with sarama: ADDRESS TOPIC.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"sync/atomic"

	"github.com/IBM/sarama"
)

const recordsPerKind = 20

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func newProducer(change func(*sarama.Config)) sarama.SyncProducer {
	config := sarama.NewConfig()
	config.Producer.Return.Successes = true
	change(config)
	producer, err := sarama.NewSyncProducer(os.Args[1:2], config)
	check(err)
	return producer
}

func send(producer sarama.SyncProducer, topic, kind string) {
	var messages []*sarama.ProducerMessage
	for number := range recordsPerKind {
		value := sarama.StringEncoder(fmt.Sprintf("%s %d", kind, number))
		messages = append(messages, &sarama.ProducerMessage{Topic: topic, Key: value, Value: value})
	}
	check(producer.SendMessages(messages))
}

// printer prints and commits records, and ends its session after the last.
type printer struct {
	unread atomic.Int64
	finish context.CancelFunc
}

func (*printer) Setup(sarama.ConsumerGroupSession) error   { return nil }
func (*printer) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (p *printer) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for message := range claim.Messages() {
		fmt.Println(string(message.Value))
		session.MarkMessage(message, "")
		if p.unread.Add(-1) == 0 {
			p.finish()
		}
	}
	return nil
}

func main() {
	topic := os.Args[2]
	admin, err := sarama.NewClusterAdmin(os.Args[1:2], sarama.NewConfig())
	check(err)
	check(admin.CreateTopic(topic, &sarama.TopicDetail{NumPartitions: 3, ReplicationFactor: 3}, false))
	check(admin.Close())

	transactional := newProducer(func(config *sarama.Config) {
		config.Producer.Transaction.ID = topic
		config.Producer.Idempotent = true
		config.Producer.RequiredAcks = sarama.WaitForAll
		config.Net.MaxOpenRequests = 1
	})
	for kind, end := range map[string]func() error{"aborted": transactional.AbortTxn, "committed": transactional.CommitTxn} {
		check(transactional.BeginTxn())
		send(transactional, topic, kind)
		check(end())
	}
	check(transactional.Close())

	for codec := sarama.CompressionNone; codec <= sarama.CompressionZSTD; codec++ {
		producer := newProducer(func(config *sarama.Config) { config.Producer.Compression = codec })
		send(producer, topic, codec.String())
		check(producer.Close())
	}

	config := sarama.NewConfig()
	config.Consumer.Offsets.Initial = sarama.OffsetOldest
	config.Consumer.IsolationLevel = sarama.ReadCommitted
	group, err := sarama.NewConsumerGroup(os.Args[1:2], topic, config)
	check(err)
	ctx, finish := context.WithCancel(context.Background())
	handler := &printer{finish: finish}
	handler.unread.Store(6 * recordsPerKind)
	for ctx.Err() == nil {
		check(group.Consume(ctx, []string{topic}, handler))
	}
	check(group.Close())
}
