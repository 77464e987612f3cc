AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: paylatch receives payment webhooks and has a shop fulfil each paid order once.

Parameters:
  ConfigFile:
    Description: The file in config/ that the functions read.
    Type: String
    Default: paylatch.toml
    AllowedPattern: '[A-Za-z0-9_.-]+\.toml'
    ConstraintDescription: must name a .toml file in config/
  SecretsPrefix:
    Description: The functions may read the Parameter Store parameters under this path, and no others. Each stack needs its own.
    Type: String
    Default: /paylatch/
    AllowedPattern: '(/[A-Za-z0-9_.-]+)+/'
    ConstraintDescription: must be a path that starts and ends with a slash, such as /paylatch/
  Architecture:
    Description: Give the same value to sam build and to sam deploy.
    Type: String
    Default: x86_64
    AllowedValues: [x86_64, arm64]
  WorkerConcurrency:
    Description: The most workers that run at once.
    Type: Number
    Default: 2
    MinValue: 2
    MaxValue: 1000
  ThrottleRate:
    Description: Requests per second that each route accepts. The rest get 429.
    Type: Number
    Default: 100
    MinValue: 1
  ThrottleBurst:
    Description: Requests that each route accepts in a burst.
    Type: Number
    Default: 200
    MinValue: 1
  LogRetentionDays:
    Description: How long logs are kept.
    Type: Number
    Default: 90
    AllowedValues: [1, 3, 5, 7, 14, 30, 60, 90, 120, 150, 180, 365, 400, 545, 731, 1096, 1827, 2192, 2557, 2922, 3288, 3653]
  FulfillFunctionArn:
    Description: If [fulfill] is a lambda target, the same ARN. Grants lambda:InvokeFunction on it.
    Type: String
    Default: ""
    AllowedPattern: '(arn:[a-z-]+:lambda:[a-z0-9-]+:\d{12}:function:[\w-]+(:[\w$-]+)?)?'
    ConstraintDescription: must be empty or the ARN of one function
  FulfillQueueArn:
    Description: If [fulfill] is a queue target, the queue's ARN. Grants sqs:SendMessage on it.
    Type: String
    Default: ""
    AllowedPattern: '(arn:[a-z-]+:sqs:[a-z0-9-]+:\d{12}:[\w-]+(\.fifo)?)?'
    ConstraintDescription: must be empty or the ARN, not the URL, of one queue
  NotifyFunctionArn:
    Description: The ARNs of the lambda targets of [notify] and forward. Grants lambda:InvokeFunction on them.
    Type: String
    Default: ""
    AllowedPattern: '(arn:[a-z-]+:lambda:[a-z0-9-]+:\d{12}:function:[\w-]+(:[\w$-]+)?(,(?=arn:)|$))*'
    ConstraintDescription: must be empty or the ARNs of functions, joined by commas
  NotifyQueueArn:
    Description: The ARNs of the queue targets of [notify] and forward. Grants sqs:SendMessage on them.
    Type: String
    Default: ""
    AllowedPattern: '(arn:[a-z-]+:sqs:[a-z0-9-]+:\d{12}:[\w-]+(\.fifo)?(,(?=arn:)|$))*'
    ConstraintDescription: must be empty or the ARNs, not the URLs, of queues, joined by commas
  AlarmEmail:
    Description: An address to subscribe to the alarms. Confirm the message that AWS sends to it.
    Type: String
    Default: ""
    AllowedPattern: '([^@\s]+@[^@\s]+)?'
    ConstraintDescription: must be empty or one e-mail address
  WithDashboard:
    Description: Whether to make a CloudWatch dashboard, which costs $3 a month beyond an account's first three.
    Type: String
    Default: "false"
    AllowedValues: ["true", "false"]
  RestoredTable:
    Description: The name of a table restored from a backup, to use in place of the stack's own, which is kept.
    Type: String
    Default: ""
    AllowedPattern: '([A-Za-z0-9_.-]{3,255})?'
    ConstraintDescription: must be empty or the name, not the ARN, of one table

Conditions:
  HasAlarmEmail: !Not [!Equals [!Ref AlarmEmail, ""]]
  HasDashboard: !Equals [!Ref WithDashboard, "true"]
  IsRestored: !Not [!Equals [!Ref RestoredTable, ""]]
  FulfillsByFunction: !Not [!Equals [!Ref FulfillFunctionArn, ""]]
  FulfillsByQueue: !Not [!Equals [!Ref FulfillQueueArn, ""]]
  NotifiesByFunction: !Not [!Equals [!Ref NotifyFunctionArn, ""]]
  NotifiesByQueue: !Not [!Equals [!Ref NotifyQueueArn, ""]]
  HasAwsTarget: !Or
    - !Condition FulfillsByFunction
    - !Condition FulfillsByQueue
    - !Condition NotifiesByFunction
    - !Condition NotifiesByQueue
  Never: !Equals [!Ref AWS::StackName, ""]

Globals:
  Function:
    Runtime: provided.al2023
    Handler: bootstrap
    Architectures: [!Ref Architecture]
    MemorySize: 128
    Layers: [!Ref Config]
    LoggingConfig:
      LogGroup: !Ref Logs
    Environment:
      Variables:
        PAYLATCH_CONFIG: !Sub /opt/${ConfigFile}
        PAYLATCH_TABLE: !If [IsRestored, !Ref RestoredTable, !Ref Table]
        PAYLATCH_STACK: !Ref AWS::StackName
        # Never set on AWS. `sam local invoke --env-vars` can override only what is declared.
        AWS_ENDPOINT_URL: !If [Never, "", !Ref AWS::NoValue]

Resources:
  Config:
    Type: AWS::Serverless::LayerVersion
    Properties:
      LayerName: !Sub ${AWS::StackName}-config
      ContentUri: config
      RetentionPolicy: Delete

  # A second stack on the same secrets would find the same payments and, with a table of its own,
  # fulfil them again. It fails here, because the name is taken. The claim lasts as long as the table.
  OneStackPerSecretsPrefix:
    Type: AWS::SSM::Parameter
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Delete
    Properties:
      Name: !Sub ${SecretsPrefix}used-by-stack
      Description: Stops a second paylatch stack from fulfilling the same orders. See docs/deploying.md.
      Type: String
      Value: !Ref AWS::StackName

  # Order records are the only guard against a second fulfilment, so the table outlives the stack.
  Table:
    Type: AWS::DynamoDB::Table
    DependsOn: OneStackPerSecretsPrefix # so that a refused stack leaves no table behind
    DeletionPolicy: Retain
    UpdateReplacePolicy: Retain
    Properties:
      BillingMode: PAY_PER_REQUEST
      DeletionProtectionEnabled: true
      PointInTimeRecoverySpecification: {PointInTimeRecoveryEnabled: true}
      TimeToLiveSpecification: {AttributeName: expires, Enabled: true}
      AttributeDefinitions:
        - {AttributeName: pk, AttributeType: S}
        - {AttributeName: sk, AttributeType: S}
        - {AttributeName: due_lane, AttributeType: S}
        - {AttributeName: due_at, AttributeType: "N"}
        - {AttributeName: list_name, AttributeType: S}
        - {AttributeName: list_at, AttributeType: "N"}
        - {AttributeName: alias_name, AttributeType: S}
        - {AttributeName: alias_at, AttributeType: "N"}
      KeySchema:
        - {AttributeName: pk, KeyType: HASH}
        - {AttributeName: sk, KeyType: RANGE}
      GlobalSecondaryIndexes:
        - IndexName: due
          KeySchema:
            - {AttributeName: due_lane, KeyType: HASH}
            - {AttributeName: due_at, KeyType: RANGE}
          Projection: {ProjectionType: KEYS_ONLY}
        - IndexName: list
          KeySchema:
            - {AttributeName: list_name, KeyType: HASH}
            - {AttributeName: list_at, KeyType: RANGE}
          Projection: {ProjectionType: KEYS_ONLY}
        - IndexName: alias
          KeySchema:
            - {AttributeName: alias_name, KeyType: HASH}
            - {AttributeName: alias_at, KeyType: RANGE}
          Projection: {ProjectionType: KEYS_ONLY}

  Queue:
    Type: AWS::SQS::Queue
    Properties:
      VisibilityTimeout: 540 # six times the worker's timeout
      MessageRetentionPeriod: 345600
      SqsManagedSseEnabled: true
      RedrivePolicy:
        deadLetterTargetArn: !GetAtt DeadLetters.Arn
        maxReceiveCount: 5

  DeadLetters:
    Type: AWS::SQS::Queue
    Properties:
      MessageRetentionPeriod: 1209600 # longer than the queue's: a message keeps its age when it moves
      SqsManagedSseEnabled: true

  # One group for all functions, so that one query follows an event from receipt to fulfilment.
  Logs:
    Type: AWS::Logs::LogGroup
    Properties:
      RetentionInDays: !Ref LogRetentionDays

  Gateway:
    Type: AWS::Serverless::HttpApi
    Properties:
      DefaultRouteSettings:
        ThrottlingRateLimit: !Ref ThrottleRate
        ThrottlingBurstLimit: !Ref ThrottleBurst

  Ingest:
    Type: AWS::Serverless::Function
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties: {Binary: ingest}
    Properties:
      Description: Verifies a webhook and stores it.
      CodeUri: functions
      Timeout: 10
      Role: !GetAtt IngestRole.Arn
      Environment:
        Variables:
          PAYLATCH_QUEUE_URL: !Ref Queue
      Events:
        Webhook:
          Type: HttpApi
          Properties: {ApiId: !Ref Gateway, Method: POST, Path: "/webhooks/{source}"}
        Challenge:
          Type: HttpApi
          Properties: {ApiId: !Ref Gateway, Method: GET, Path: "/webhooks/{source}"}

  Worker:
    Type: AWS::Serverless::Function
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties: {Binary: worker}
    Properties:
      Description: Applies stored events to orders and calls the shop.
      CodeUri: functions
      Timeout: 90
      Role: !GetAtt WorkerRole.Arn
      Events:
        Work:
          Type: SQS
          Properties:
            Queue: !GetAtt Queue.Arn
            BatchSize: 10
            # Without it, Lambda deletes the messages that the worker reports as failed.
            FunctionResponseTypes: [ReportBatchItemFailures]
            # Reserved concurrency would dead-letter healthy messages, and fails in a new account.
            ScalingConfig:
              MaximumConcurrency: !Ref WorkerConcurrency

  Reconcile:
    Type: AWS::Serverless::Function
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties: {Binary: reconcile}
    Properties:
      Description: Resumes unfinished work and finds payments whose webhook never came.
      CodeUri: functions
      Timeout: 90
      Role: !GetAtt ReconcileRole.Arn
      Environment:
        Variables:
          PAYLATCH_QUEUE_URL: !Ref Queue
      # The next run is the retry.
      EventInvokeConfig: {MaximumRetryAttempts: 0, MaximumEventAgeInSeconds: 60}
      Events:
        EveryMinute:
          Type: Schedule
          Properties:
            Schedule: rate(1 minute)

  Api:
    Type: AWS::Serverless::Function
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties: {Binary: api}
    Properties:
      Description: Serves the orders API.
      CodeUri: functions
      Timeout: 15
      Role: !GetAtt ApiRole.Arn
      Environment:
        Variables:
          PAYLATCH_QUEUE_URL: !Ref Queue
      Events:
        Register:
          Type: HttpApi
          Properties: {ApiId: !Ref Gateway, Method: PUT, Path: "/orders/{proxy+}"}
        Read:
          Type: HttpApi
          Properties: {ApiId: !Ref Gateway, Method: GET, Path: "/orders/{proxy+}"}
        Cancel:
          Type: HttpApi
          Properties: {ApiId: !Ref Gateway, Method: POST, Path: "/orders/{proxy+}"}
        Bind:
          Type: HttpApi
          Properties: {ApiId: !Ref Gateway, Method: PUT, Path: "/accounts/{proxy+}"}
        ReadAccount:
          Type: HttpApi
          Properties: {ApiId: !Ref Gateway, Method: GET, Path: "/accounts/{proxy+}"}

  # The roles are written out because the ones SAM makes may use every log group and every queue.
  CommonAccess:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [logs:CreateLogStream, logs:PutLogEvents]
            Resource: !GetAtt Logs.Arn
          - Effect: Allow
            Action: [dynamodb:GetItem, dynamodb:PutItem]
            Resource: !Sub
              - arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${Name}
              - Name: !If [IsRestored, !Ref RestoredTable, !Ref Table]
          - Effect: Allow
            Action: [ssm:GetParameter]
            Resource: !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter${SecretsPrefix}*

  # The commands take the configuration from this item, and send secrets to the addresses in it. So
  # only the reconciler, which takes no outside request, may write it.
  ReadOnlyConfig:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Deny
            Action: [dynamodb:PutItem]
            Resource: "*"
            Condition:
              ForAnyValue:StringEquals: {dynamodb:LeadingKeys: [config]}

  # Both the worker and the reconciler's sweep call the shop.
  TargetAccess:
    Type: AWS::IAM::Policy
    Condition: HasAwsTarget
    Properties:
      PolicyName: targets
      Roles: [!Ref WorkerRole, !Ref ReconcileRole]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - !If
            - FulfillsByFunction
            - {Effect: Allow, Action: [lambda:InvokeFunction], Resource: !Ref FulfillFunctionArn}
            - !Ref AWS::NoValue
          - !If
            - FulfillsByQueue
            - {Effect: Allow, Action: [sqs:SendMessage], Resource: !Ref FulfillQueueArn}
            - !Ref AWS::NoValue
          - !If
            - NotifiesByFunction
            - {Effect: Allow, Action: [lambda:InvokeFunction], Resource: !Split [",", !Ref NotifyFunctionArn]}
            - !Ref AWS::NoValue
          - !If
            - NotifiesByQueue
            - {Effect: Allow, Action: [sqs:SendMessage], Resource: !Split [",", !Ref NotifyQueueArn]}
            - !Ref AWS::NoValue

  IngestRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Action: sts:AssumeRole, Principal: {Service: lambda.amazonaws.com}}]
      ManagedPolicyArns: [!Ref CommonAccess, !Ref ReadOnlyConfig]
      Policies:
        - PolicyName: ingest
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [sqs:SendMessage, sqs:GetQueueAttributes]
                Resource: !GetAtt Queue.Arn
              - Effect: Deny
                Action: [ssm:GetParameter]
                Resource:
                  - !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter${SecretsPrefix}outbound/*
                  - !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter${SecretsPrefix}api/*

  WorkerRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Action: sts:AssumeRole, Principal: {Service: lambda.amazonaws.com}}]
      ManagedPolicyArns: [!Ref CommonAccess, !Ref ReadOnlyConfig]
      Policies:
        - PolicyName: worker
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [sqs:ReceiveMessage, sqs:DeleteMessage, sqs:GetQueueAttributes]
                Resource: !GetAtt Queue.Arn

  ReconcileRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Action: sts:AssumeRole, Principal: {Service: lambda.amazonaws.com}}]
      ManagedPolicyArns: [!Ref CommonAccess]
      Policies:
        - PolicyName: reconcile
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [sqs:SendMessage]
                Resource: !GetAtt Queue.Arn
              - Effect: Allow
                Action: [dynamodb:Query]
                Resource:
                  - !Sub
                    - arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${Name}/index/due
                    - Name: !If [IsRestored, !Ref RestoredTable, !Ref Table]
                  - !Sub
                    - arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${Name}/index/list
                    - Name: !If [IsRestored, !Ref RestoredTable, !Ref Table]

  ApiRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Action: sts:AssumeRole, Principal: {Service: lambda.amazonaws.com}}]
      ManagedPolicyArns: [!Ref CommonAccess, !Ref ReadOnlyConfig]
      Policies:
        - PolicyName: api
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [sqs:SendMessage]
                Resource: !GetAtt Queue.Arn
              - Effect: Deny
                Action: [ssm:GetParameter]
                Resource:
                  - !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter${SecretsPrefix}outbound/*

  # Attached to nobody: give it to those who run the paylatch commands.
  OperatorAccess:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [cloudformation:DescribeStacks]
            # Not the stack's id: a call by name can be authorised against this very text.
            Resource: !Sub arn:${AWS::Partition}:cloudformation:${AWS::Region}:${AWS::AccountId}:stack/${AWS::StackName}/*
          - Effect: Allow
            Action:
              - dynamodb:GetItem
              - dynamodb:PutItem
              - dynamodb:Query
              - dynamodb:Scan
              - dynamodb:DescribeTimeToLive
              - dynamodb:DescribeContinuousBackups
            Resource:
              - !Sub
                - arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${Name}
                - Name: !If [IsRestored, !Ref RestoredTable, !Ref Table]
              - !Sub
                - arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${Name}/index/*
                - Name: !If [IsRestored, !Ref RestoredTable, !Ref Table]
          - Effect: Deny
            Action: [dynamodb:PutItem]
            Resource: !Sub
              - arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${Name}
              - Name: !If [IsRestored, !Ref RestoredTable, !Ref Table]
            Condition:
              ForAnyValue:StringEquals: {dynamodb:LeadingKeys: [config]}
          - Effect: Allow
            Action: [sqs:SendMessage]
            Resource: !GetAtt Queue.Arn
          - Effect: Allow
            Action: [sqs:ReceiveMessage, sqs:DeleteMessage, sqs:GetQueueAttributes]
            Resource: !GetAtt DeadLetters.Arn
          - Effect: Allow
            Action: [ssm:GetParameter]
            Resource: !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter${SecretsPrefix}*
          - Effect: Allow
            Action: [lambda:GetFunctionConfiguration]
            Resource: [!GetAtt Ingest.Arn, !GetAtt Worker.Arn, !GetAtt Reconcile.Arn, !GetAtt Api.Arn]
          - Effect: Allow
            Action: [lambda:ListEventSourceMappings] # it takes no narrower resource
            Resource: "*"
          - Effect: Allow
            Action: [events:DescribeRule]
            Resource: !GetAtt ReconcileEveryMinute.Arn
          - Effect: Allow
            Action: [sns:ListSubscriptionsByTopic]
            Resource: !Ref AlarmTopic

  # Not encrypted: CloudWatch cannot publish under AWS's own key, and an alarm holds only counts.
  AlarmTopic:
    Type: AWS::SNS::Topic

  AlarmSubscription:
    Type: AWS::SNS::Subscription
    Condition: HasAlarmEmail
    Properties: {TopicArn: !Ref AlarmTopic, Protocol: email, Endpoint: !Ref AlarmEmail}

  # The functions send no zeros, so for all alarms but the last, no data is good news.
  HeldOrders:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-HeldOrders
      AlarmDescription: !Sub >-
        A paid order is held.
        Run `paylatch list --status held --stack ${AWS::StackName}`; see docs/operations.md#heldorders
      AlarmActions: [!Ref AlarmTopic]
      Namespace: paylatch
      MetricName: held
      Dimensions: [{Name: Stack, Value: !Ref AWS::StackName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: notBreaching

  UnmatchedPayments:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-UnmatchedPayments
      AlarmDescription: !Sub >-
        Final money names no order.
        Run `paylatch list --unmatched --stack ${AWS::StackName}`; see docs/operations.md#unmatchedpayments
      AlarmActions: [!Ref AlarmTopic]
      Namespace: paylatch
      MetricName: unmatched
      Dimensions: [{Name: Stack, Value: !Ref AWS::StackName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: notBreaching

  StuckEvents:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-StuckEvents
      AlarmDescription: !Sub >-
        An event cannot be read, or keeps failing.
        Run `paylatch list --stuck --stack ${AWS::StackName}`; see docs/operations.md#stuckevents
      AlarmActions: [!Ref AlarmTopic]
      Namespace: paylatch
      MetricName: stuck
      Dimensions: [{Name: Stack, Value: !Ref AWS::StackName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: notBreaching

  ReversedOrders:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-ReversedOrders
      AlarmDescription: !Sub >-
        An order lost all its money after the shop was called.
        Run `paylatch list --reversed --stack ${AWS::StackName}`; see docs/operations.md#reversedorders
      AlarmActions: [!Ref AlarmTopic]
      Namespace: paylatch
      MetricName: reversed
      Dimensions: [{Name: Stack, Value: !Ref AWS::StackName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: notBreaching

  # Three periods, so that the backlog after a pause has time to drain.
  OverdueWork:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-OverdueWork
      AlarmDescription: !Sub >-
        Work has been running five minutes late.
        Run `paylatch status --stack ${AWS::StackName}`; see docs/operations.md#overduework
      AlarmActions: [!Ref AlarmTopic]
      Namespace: paylatch
      MetricName: overdue_seconds
      Dimensions: [{Name: Stack, Value: !Ref AWS::StackName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 3
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 300
      TreatMissingData: notBreaching

  # Less than one failure in every run, and more than one listing has while it backs off.
  FailingWork:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-FailingWork
      AlarmDescription: !Sub >-
        Jobs or queries keep failing in the reconciler.
        Run `paylatch status --stack ${AWS::StackName}`; see docs/operations.md#failingwork
      AlarmActions: [!Ref AlarmTopic]
      Namespace: paylatch
      MetricName: failed
      Dimensions: [{Name: Stack, Value: !Ref AWS::StackName}]
      Statistic: Sum
      Period: 900
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 10
      TreatMissingData: notBreaching

  LongPause:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-LongPause
      AlarmDescription: !Sub >-
        Fulfilment has been paused for over an hour.
        Run `paylatch resume --stack ${AWS::StackName} --reason TEXT`; see docs/operations.md#longpause
      AlarmActions: [!Ref AlarmTopic]
      Namespace: paylatch
      MetricName: paused_seconds
      Dimensions: [{Name: Stack, Value: !Ref AWS::StackName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 3600
      TreatMissingData: notBreaching

  MissedWebhooks:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-MissedWebhooks
      AlarmDescription: !Sub >-
        The reconciler keeps finding payments that no webhook brought.
        Run `paylatch doctor --stack ${AWS::StackName}`; see docs/operations.md#missedwebhooks
      AlarmActions: [!Ref AlarmTopic]
      Namespace: paylatch
      MetricName: missed
      Dimensions: [{Name: Stack, Value: !Ref AWS::StackName}]
      Statistic: Sum
      Period: 3600
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: notBreaching

  ListingFailing:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-ListingFailing
      AlarmDescription: !Sub >-
        A provider's listing keeps failing, so lost webhooks stay lost.
        Run `paylatch doctor --stack ${AWS::StackName}`; see docs/operations.md#listingfailing
      AlarmActions: [!Ref AlarmTopic]
      Namespace: paylatch
      MetricName: failing_sources
      Dimensions: [{Name: Stack, Value: !Ref AWS::StackName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: notBreaching

  # Longer than a chain's slowest beat, whose listing has failed notifications sent again.
  ProviderDeadLetters:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-ProviderDeadLetters
      AlarmDescription: !Sub >-
        A provider has given up on webhooks.
        Run `paylatch replay --provider SOURCE --stack ${AWS::StackName}`; see docs/operations.md#providerdeadletters
      AlarmActions: [!Ref AlarmTopic]
      Namespace: paylatch
      MetricName: failed_deliveries
      Dimensions: [{Name: Stack, Value: !Ref AWS::StackName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 9
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: notBreaching

  UnexplainedBalance:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-UnexplainedBalance
      AlarmDescription: !Sub >-
        An address holds more than its transfers explain.
        Run `paylatch status --stack ${AWS::StackName}`; see docs/operations.md#unexplainedbalance
      AlarmActions: [!Ref AlarmTopic]
      Namespace: paylatch
      MetricName: unexplained
      Dimensions: [{Name: Stack, Value: !Ref AWS::StackName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: notBreaching

  DisabledSubscription:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-DisabledSubscription
      AlarmDescription: !Sub >-
        The provider has switched a subscription off.
        Run `paylatch status --stack ${AWS::StackName}`; see docs/operations.md#disabledsubscription
      AlarmActions: [!Ref AlarmTopic]
      Namespace: paylatch
      MetricName: disabled
      Dimensions: [{Name: Stack, Value: !Ref AWS::StackName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: notBreaching

  # Low enough for one payment's retries: a source that cannot be listed has no other alarm for a wrong secret.
  BadSignatures:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-BadSignatures
      AlarmDescription: !Sub >-
        Webhooks are being refused for their signatures.
        Run `paylatch doctor --stack ${AWS::StackName}`; see docs/operations.md#badsignatures
      AlarmActions: [!Ref AlarmTopic]
      Namespace: paylatch
      MetricName: bad_signatures
      Dimensions: [{Name: Stack, Value: !Ref AWS::StackName}]
      Statistic: Sum
      Period: 3600
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 3
      TreatMissingData: notBreaching

  # Covers ingest and api: their 503s, which Lambda counts as successes, and their crashes and throttles.
  ServerErrors:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-ServerErrors
      AlarmDescription: !Sub >-
        Webhooks or the orders API are answered with 5xx.
        Run `paylatch doctor --stack ${AWS::StackName}`; see docs/operations.md#servererrors
      AlarmActions: [!Ref AlarmTopic]
      Namespace: AWS/ApiGateway
      MetricName: 5xx
      Dimensions: [{Name: ApiId, Value: !Ref Gateway}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: notBreaching

  WorkerErrors:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-WorkerErrors
      AlarmDescription: !Sub >-
        The worker crashed or timed out.
        Run `paylatch doctor --stack ${AWS::StackName}`; see docs/operations.md#workererrors
      AlarmActions: [!Ref AlarmTopic]
      Namespace: AWS/Lambda
      MetricName: Errors
      Dimensions: [{Name: FunctionName, Value: !Ref Worker}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: notBreaching

  ReconcilerErrors:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-ReconcilerErrors
      AlarmDescription: !Sub >-
        The reconciler crashed or timed out.
        Run `paylatch doctor --stack ${AWS::StackName}`; see docs/operations.md#reconcilererrors
      AlarmActions: [!Ref AlarmTopic]
      Namespace: AWS/Lambda
      MetricName: Errors
      Dimensions: [{Name: FunctionName, Value: !Ref Reconcile}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: notBreaching

  QueueDeadLetters:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-QueueDeadLetters
      AlarmDescription: !Sub >-
        Messages failed five times. Their work is still in the table.
        Run `paylatch replay --dead-letters --stack ${AWS::StackName}`; see docs/operations.md#queuedeadletters
      AlarmActions: [!Ref AlarmTopic]
      Namespace: AWS/SQS
      MetricName: ApproximateNumberOfMessagesVisible
      Dimensions: [{Name: QueueName, Value: !GetAtt DeadLetters.QueueName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: notBreaching

  LoopStopped:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-LoopStopped
      AlarmDescription: !Sub >-
        Lambda took the worker to be in a loop, and dropped its invocations.
        Run `paylatch status --stack ${AWS::StackName}`; see docs/operations.md#loopstopped
      AlarmActions: [!Ref AlarmTopic]
      Namespace: AWS/Lambda
      MetricName: RecursiveInvocationsDropped
      Dimensions: [{Name: FunctionName, Value: !Ref Worker}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: notBreaching

  # Here no data is the fault. Lambda's own count is free, where a heartbeat would be a billed metric.
  ReconcilerQuiet:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-ReconcilerQuiet
      AlarmDescription: !Sub >-
        The reconciler has stopped, and most other alarms are blind without it.
        Run `paylatch doctor --stack ${AWS::StackName}`; see docs/operations.md#reconcilerquiet
      AlarmActions: [!Ref AlarmTopic]
      Namespace: AWS/Lambda
      MetricName: Invocations
      Dimensions: [{Name: FunctionName, Value: !Ref Reconcile}]
      Statistic: Sum
      # CloudWatch looks a few periods further back before it takes data for missing, so they are short.
      Period: 60
      EvaluationPeriods: 10
      ComparisonOperator: LessThanThreshold
      Threshold: 1
      TreatMissingData: breaching

  Dashboard:
    Type: AWS::CloudWatch::Dashboard
    Condition: HasDashboard
    Properties:
      DashboardBody: !Sub |
        {"widgets": [
          {"type": "alarm", "width": 24, "height": 4, "properties": {"title": "Alarms", "alarms": [
            "${HeldOrders.Arn}", "${UnmatchedPayments.Arn}", "${StuckEvents.Arn}",
            "${ReversedOrders.Arn}", "${OverdueWork.Arn}", "${FailingWork.Arn}",
            "${LongPause.Arn}", "${MissedWebhooks.Arn}", "${ListingFailing.Arn}",
            "${ProviderDeadLetters.Arn}", "${UnexplainedBalance.Arn}", "${DisabledSubscription.Arn}",
            "${BadSignatures.Arn}", "${ServerErrors.Arn}", "${WorkerErrors.Arn}", "${ReconcilerErrors.Arn}",
            "${QueueDeadLetters.Arn}", "${LoopStopped.Arn}", "${ReconcilerQuiet.Arn}"]}},
          {"type": "metric", "width": 12, "height": 6, "properties": {
            "title": "Requests", "region": "${AWS::Region}", "stat": "Sum", "period": 300, "metrics": [
            ["AWS/ApiGateway", "Count", "ApiId", "${Gateway}"],
            ["AWS/ApiGateway", "4xx", "ApiId", "${Gateway}"],
            ["AWS/ApiGateway", "5xx", "ApiId", "${Gateway}"],
            ["paylatch", "bad_signatures", "Stack", "${AWS::StackName}"]]}},
          {"type": "metric", "width": 12, "height": 6, "properties": {
            "title": "Needs a person", "region": "${AWS::Region}", "stat": "Maximum", "period": 300, "metrics": [
            ["paylatch", "held", "Stack", "${AWS::StackName}"],
            ["paylatch", "unmatched", "Stack", "${AWS::StackName}"],
            ["paylatch", "stuck", "Stack", "${AWS::StackName}"],
            ["paylatch", "reversed", "Stack", "${AWS::StackName}"],
            ["paylatch", "unexplained", "Stack", "${AWS::StackName}"],
            ["paylatch", "disabled", "Stack", "${AWS::StackName}"]]}},
          {"type": "metric", "width": 12, "height": 6, "properties": {
            "title": "Lateness, in seconds", "region": "${AWS::Region}", "stat": "Maximum", "period": 300, "metrics": [
            ["paylatch", "overdue_seconds", "Stack", "${AWS::StackName}"],
            ["paylatch", "paused_seconds", "Stack", "${AWS::StackName}"],
            ["AWS/SQS", "ApproximateAgeOfOldestMessage", "QueueName", "${Queue.QueueName}"]]}},
          {"type": "metric", "width": 12, "height": 6, "properties": {
            "title": "Providers", "region": "${AWS::Region}", "stat": "Maximum", "period": 300, "metrics": [
            ["paylatch", "missed", "Stack", "${AWS::StackName}"],
            ["paylatch", "failed_deliveries", "Stack", "${AWS::StackName}"],
            ["paylatch", "failing_sources", "Stack", "${AWS::StackName}"]]}}
        ]}

Outputs:
  WebhookUrl:
    Description: Give this to the provider, with the source's name added at the end.
    Value: !Sub https://${Gateway}.execute-api.${AWS::Region}.${AWS::URLSuffix}/webhooks/
  OrdersUrl:
    Description: The orders API. Add the order's id at the end.
    Value: !Sub https://${Gateway}.execute-api.${AWS::Region}.${AWS::URLSuffix}/orders/
  TableName:
    Description: The table of events, payments and orders. It stays when the stack is deleted.
    Value: !If [IsRestored, !Ref RestoredTable, !Ref Table]
  QueueUrl:
    Description: The queue that wakes the worker.
    Value: !Ref Queue
  DeadLettersUrl:
    Description: Messages that failed five times. Their work is still in the table, and is retried.
    Value: !Ref DeadLetters
  LogGroup:
    Description: The logs of all four functions.
    Value: !Ref Logs
  AlarmTopic:
    Description: The SNS topic that every alarm goes to. Subscribe your pager to it.
    Value: !Ref AlarmTopic
  OperatorPolicy:
    Description: The IAM policy that the paylatch commands need. It is attached to nobody.
    Value: !Ref OperatorAccess
  IngestFunction:
    Description: The function that takes webhooks.
    Value: !Ref Ingest
  WorkerFunction:
    Description: The function that reads the queue.
    Value: !Ref Worker
  ReconcileFunction:
    Description: The function that runs every minute.
    Value: !Ref Reconcile
  ApiFunction:
    Description: The function that serves the orders API.
    Value: !Ref Api
  ScheduleRule:
    Description: The EventBridge rule that runs the reconciler.
    Value: !Ref ReconcileEveryMinute
