# A worker in Perl, which uses nothing but what protocol/README.md says.

use strict;
use warnings;
use JSON::PP;

my $json = JSON::PP->new->utf8;

# Only messages may reach stdout.
open my $wire, ">&", \*STDOUT or die "cannot copy stdout: $!";
open STDOUT, ">&", \*STDERR or die "cannot redirect stdout: $!";
$wire->autoflush(1);

sub send_message { print {$wire} $json->encode({ jsonrpc => "2.0", @_ }), "\n" }

sub object_of {
    my ($required, %properties) = @_;
    return { type => "object", properties => \%properties, required => $required };
}

my %tools = (
    greet => {
        declared => {
            description => "Greet somebody.",
            inputSchema => object_of(
                ["name"],
                name     => { type => "string" },
                greeting => { type => "string", default => "Hello" },
            ),
        },
        run => sub {
            my ($arguments) = @_;
            print "This goes to stderr.\n";
            return ($arguments->{greeting} // "Hello") . ", $arguments->{name}.";
        },
    },
    count => {
        declared => { inputSchema => object_of(["to"], to => { type => "integer" }) },
        run      => sub {
            my ($arguments, $report) = @_;
            $report->({ progress => $_, total => $arguments->{to} }) for 1 .. $arguments->{to};
            return undef;
        },
    },
    refund => {
        declared => {
            inputSchema => object_of(["order"], order => { type => "string" }),
            confirm     => JSON::PP::true,
            validates   => JSON::PP::true,
        },
        issues => sub {
            my ($arguments) = @_;
            return if $arguments->{order} =~ /^A-/;
            return { path => "/order", message => "An order starts with A-." };
        },
        run => sub {
            my ($arguments) = @_;
            die "the order is closed\n" if $arguments->{order} eq "A-0";
            return { refunded => $arguments->{order} };
        },
    },
    hang => {
        declared => { inputSchema => object_of([]) },
        run      => sub { $_[1]->("started"); sleep 600 },
    },
);

sub failure { return (error => { code => 1006, message => $_[0], data => { type => "ShopError" } }) }

sub answer {
    my ($method, $call) = @_;
    return (error => { code => -32601, message => "No method $method." })
        unless $method eq "tools/execute" || $method eq "tools/validate";
    my $tool   = $tools{ $call->{tool} } or return failure("No tool $call->{tool}.");
    my @issues = $tool->{issues} ? $tool->{issues}->($call->{arguments}) : ();
    return (result => { issues => \@issues }) if $method eq "tools/validate";
    return (error => { code => 1002, message => "Refused.", data => { issues => \@issues } })
        if @issues;

    my $report = sub {
        return unless $call->{progress};
        my $params = { token => $call->{invocationId}, value => $_[0] };
        send_message(method => '$/progress', params => $params);
    };
    my $value = eval { $tool->{run}->($call->{arguments}, $report) };
    return $@ ? failure($@ =~ s/\n\z//r) : (result => { value => $value });
}

my @declared = map { { name => $_, %{ $tools{$_}{declared} } } } sort keys %tools;
send_message(id => 0, method => "tools/register", params => { tools => \@declared });

while (my $line = <STDIN>) {
    my $message = $json->decode($line);
    next unless exists $message->{method} && exists $message->{id};
    send_message(id => $message->{id}, answer($message->{method}, $message->{params}));
}
